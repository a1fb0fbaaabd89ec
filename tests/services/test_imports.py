import os
import unicodedata

import pytest
from sqlalchemy import select

from ratoon.tables import Taxon
from ratoon_sim import synthetic
from tests.harness import ratoon, ratoon_json


def lay_out(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(synthetic.draw(0, content) if isinstance(content, int) else content)
    return folder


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
    assert "not in a folder" in reasons["loose.jpg"]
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
