import os
import unicodedata
import zipfile

import pytest
from sqlalchemy import select

from ratoon import projects, verdicts
from ratoon.tables import Taxon
from ratoon_sim import synthetic
from tests.harness import lay_out, ratoon, ratoon_json, tagged


def classes(stores):
    with stores.database.read() as session:
        return sorted(session.scalars(select(Taxon.name)))


def test_a_folder_as_people_keep_it(plants, tmp_path):
    folder = lay_out(
        tmp_path / "photos",
        {
            "train/Sả/a.JPG": 0,
            unicodedata.normalize("NFD", "val/sả/no extension"): 1,
            "neem/2024/spring/b.jpg": 2,
            "neem/copy of b.jpg": 2,
            "zinnia/also b.jpg": 2,
            "neem/notes.txt": b"seen by the river",
            os.fsdecode(b"neem/cut \xff.jpg"): synthetic.draw(0, 3)[:2000],
            "loose.jpg": 4,
            "neem/Thumbs.db": b"x",
            "neem/._b.jpg": b"x",
            "__MACOSX/neem/b.jpg": b"x",
        },
    )
    (folder / "neem/loop").symlink_to(folder)
    report = ratoon_json("import", "plants", folder)
    reasons = {one["where"]: one["reason"] for one in report["skipped"]}
    assert (report["imported"], report["duplicates"], len(reasons)) == (3, 1, 4)
    assert "not an image" in reasons["neem/notes.txt"]
    assert "cut off" in reasons["neem/cut \\udcff.jpg"]
    assert "as 'neem'" in reasons["zinnia/also b.jpg"]
    assert "no class folder" in reasons["loose.jpg"]
    assert classes(plants.stores) == ["Sả", "neem"]
    again = ratoon_json("import", "plants", folder)
    assert (again["imported"], again["duplicates"]) == (0, 4)


def test_unlabelled_test_photos_make_no_class(plants, tmp_path):
    plants.import_folder(lay_out(tmp_path / "photos", {"train/mint/a.jpg": 0, "test/b.jpg": 1}))
    assert classes(plants.stores) == ["mint"]


@pytest.mark.parametrize("wrapper", ["data set", "data set/images", "data set/train"])
def test_a_folder_that_only_wraps_the_classes_is_not_taken_for_one(plants, tmp_path, wrapper):
    files = {f"{wrapper}/mint/a.jpg": 0, f"{wrapper}/neem/b.jpg": 1, "docs/readme.txt": b"x"}
    folder = lay_out(tmp_path / "unzipped", files)
    failure = ratoon("import", "plants", folder, check=False)
    assert failure.returncode == 1
    assert "data set" in failure.stderr
    assert classes(plants.stores) == []


def test_an_import_verifies_a_photo_that_was_waiting_but_overrules_no_curator(plants, tmp_path):
    plants.upload(synthetic.draw(0, 0))
    plants.review(plants.upload(synthetic.draw(0, 1)).json()["id"], "reject")
    report = plants.import_folder(lay_out(tmp_path / "photos", {"neem/a.jpg": 0, "neem/b.jpg": 1}))
    assert (report.imported, report.duplicates) == (1, 1)
    assert plants.status().observations == {"pending": 0, "verified": 1, "rejected": 1, "withdrawn": 0}


def test_importing_again_does_not_overrule_a_doubt(released, photo_folder):
    with released.stores.database.write() as session:
        verdicts.send_back(session, projects.find(session, "plants"), [1], "the gate refused it")
    assert (released.import_folder(photo_folder).imported, len(released.queue())) == (0, 1)


def test_a_zip_reads_as_its_folder_and_nothing_in_it_reaches_outside(plants, tmp_path):
    names = ["set/train/Sả/a.JPG", "set\\val\\neem\\b.jpg", "../up/c.jpg", "/root/d.jpg", "__MACOSX/set/._a.JPG"]
    with zipfile.ZipFile(tmp_path / "set.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for number, name in enumerate(names):
            archive.writestr(name, synthetic.draw(0, number))
        archive.writestr("set/train/neem/huge.jpg", bytes(2**25))
    report = plants.import_folder(tmp_path / "set.zip")
    assert (report.imported, classes(plants.stores)) == (2, ["Sả", "neem"])
    assert [one.where for one in report.skipped] == ["../up/c.jpg", "/root/d.jpg", "train/neem/huge.jpg"]
    (tmp_path / "cut.zip").write_bytes((tmp_path / "set.zip").read_bytes()[:3000])
    assert "cut off" in ratoon("import", "plants", tmp_path / "cut.zip", check=False).stderr


def test_a_dry_run_says_what_the_import_then_does_and_changes_nothing(either_database, plants, tmp_path):
    plants.import_folder(lay_out(tmp_path / "first", {f"Mentha arvensis/{n}.jpg": n for n in range(5)}))
    files = {"Mentha arvensis L./a.jpg": 0, "Mentha arvensis L./b.jpg": 5, "Mentha arvenis/a.jpg": 6, "x/a.jpg": b"x"}
    folder, before = lay_out(tmp_path / "second", files), (plants.stored_objects(), plants.taxa(), plants.status())
    rehearsed = ratoon_json("import", "plants", folder, "--dry-run")
    assert (plants.stored_objects(), plants.taxa(), plants.status()) == before
    assert rehearsed["matched"] == {"Mentha arvensis L.": "Mentha arvensis"}
    assert rehearsed["unmatched"] == [{"label": "Mentha arvenis", "photos": 1, "like": "Mentha arvensis"}]
    assert rehearsed["too_small"] == [{"label": "Mentha arvenis", "training_photos": 1}]
    assert ratoon_json("import", "plants", folder) == rehearsed | {"dry_run": False}


def test_an_unverified_backlog_waits_for_a_curator(released, tmp_path):
    files = {f"{synthetic.label(0)}/a.jpg": 500, "perhaps mint/b.jpg": 501, "loose.jpg": 502}
    report = ratoon_json("import", "plants", lay_out(tmp_path / "backlog", files), "--unverified")
    assert (report["imported"], report["unverified"], len(released.taxa())) == (3, 3, 4)
    released.sweep()
    released.work()
    queue = {one["label"]: one for one in released.queue()}
    assert queue.keys() == {synthetic.label(0), "perhaps mint", None}
    assert queue[synthetic.label(0)]["reason"] != "unscored"
    assert released.review(queue[synthetic.label(0)]["id"]).json()["state"] == "verified"
    assert released.review(queue[synthetic.label(0)]["id"], "undo").json()["state"] == "pending"


def test_place_and_time_come_from_the_photo_unless_they_are_given(plants, tmp_path):
    plants.import_folder(lay_out(tmp_path / "photos", {"mint/a.jpg": tagged(synthetic.draw(0, 0))}))
    plants.upload(tagged(synthetic.draw(0, 1)))
    plants.upload(tagged(synthetic.draw(0, 2)), latitude="1", longitude="2", captured_at="2026-01-02T03:04:05Z")
    plants.upload(tagged(synthetic.draw(0, 3), taken="2099:01:01 00:00:00"))
    assert [(one.latitude, one.longitude, one.captured_at) for one in plants.observations()] == [
        *[(-10.5, 106.25, "2026-03-04T09:30:00+07:00")] * 2,
        (1, 2, "2026-01-02T03:04:05+00:00"),
        (-10.5, 106.25, None),
    ]
