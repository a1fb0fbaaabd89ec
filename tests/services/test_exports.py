import csv
import io
import zipfile

import numpy as np
import pytest
from dwca.darwincore.utils import qualname
from dwca.read import DwCAReader
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ratoon import formulas, positions
from ratoon.exporting import exporter
from ratoon.exporting.pictures import untagged
from ratoon_edge.photo import decode
from ratoon_sim import synthetic
from tests.harness import Plants, encode, lay_out, picture, ratoon, ratoon_json, tagged

FORMULA = '=HYPERLINK("x","a/b")'
KEPT = ("state", "split", "captured_at", "latitude", "longitude", "domain", "licence", "source", "fit_to_train")


@pytest.fixture
def stocked(plants, tmp_path):
    folder = lay_out(tmp_path / "data", {f"{number}.jpg": number for number in range(12)})
    labels = ["Sả, chanh", FORMULA, "test", "../up"]
    with (folder / "photos.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [["file", "label", "lat", "lon", "date", "creator", "licence", "source", "group", "site"]]
            + [
                [f"{n}.jpg", labels[n % 4], -33.9, n + 1, "2026-03-04T09:30+07:00", "@lan", "CC-BY", "-a", n % 8, "đồi"]
                for n in range(12)
            ]
        )
    (folder / "taxa.csv").write_text(
        "name;synonyms;toxic;look-alikes;name_vi;gbif_key;genus\n"
        'test;"Aus bus L., 1753";yes;Sả, chanh |;một, hai;77;Aus'
    )
    assert not plants.import_folder(folder).skipped
    plants.review(plants.upload(tagged(synthetic.draw(1, 0)), label="../up").json()["id"], fit_to_train=False)
    plants.upload(synthetic.draw(1, 1), label="unheard of")
    plants.review(plants.upload(synthetic.draw(1, 2)).json()["id"], "reject")
    return plants


def described(plants):
    names = {one["id"]: one["name"] for one in plants.taxa()}
    taxa = [
        one | {"id": 0, "look_alikes": [names[n] for n in one["look_alikes"]], "common_names": set(one["common_names"])}
        for one in plants.taxa()
    ]
    found = [one for one in plants.observations() if one.state != "rejected"]
    groups = [[other.group_id for other in found].index(one.group_id) for one in found]
    rows = [
        [names.get(one.taxon_id, one.proposed_label), one.creator, *(getattr(one, n) for n in KEPT)] for one in found
    ]
    pixels = [decode(plants.stores.photos(plants.name).get(one.sha256), 160, 160).tobytes() for one in found]
    return sorted(taxa, key=lambda taxon: taxon["name"]), groups, rows, pixels


@pytest.mark.parametrize(("output", "form"), [("out", "folders"), ("out.zip", "folders"), ("out.zip", "dwca")])
def test_export_then_import_loses_nothing(either_database, stocked, tmp_path, output, form):
    assert ratoon_json("export", "plants", "-o", tmp_path / output, "--format", form, "--pending")["exported"] == 14
    copy = Plants(stocked.stores, stocked.root, "copy").create()
    report = copy.import_folder(tmp_path / output)
    assert (report.imported, report.skipped) == (14, [])
    assert described(copy) == described(stocked)
    assert stocked.import_folder(tmp_path / output).duplicates == 14
    assert "exists already" in ratoon("export", "plants", "-o", tmp_path / output, check=False).stderr


def test_the_folders_are_classes_and_no_cell_is_a_formula(stocked, tmp_path):
    ratoon("export", "plants", "-o", tmp_path / "out")
    assert sorted(len(list(one.iterdir())) for one in (tmp_path / "out").iterdir() if one.is_dir()) == [3, 3, 3, 4]
    for table in ("observations.csv", "taxa.csv"):
        with (tmp_path / "out" / table).open(encoding="utf-8-sig") as file:
            cells = {cell for row in csv.reader(file) for cell in row}
        assert {cell for cell in cells if cell.startswith(("=", "+", "-", "@"))} <= {"-33.9", "-10.5"}
        assert f"'{FORMULA}" in cells


@given(st.text("'=+-@ a"))
def test_defusing_a_cell_can_be_undone(text):
    assert formulas.restored(formulas.defused(text)) == text


def test_python_dwca_reader_reads_the_archive(stocked, tmp_path):
    ratoon("export", "plants", "-o", tmp_path / "out.zip", "--format", "dwca")
    with DwCAReader(str(tmp_path / "out.zip")) as reader:
        rows = reader.rows
        (medium,) = rows[0].extensions
        with reader.open_included_file(medium.data["http://purl.org/dc/terms/identifier"], "rb") as file:
            assert picture(file.read()).size == (160, 160)
        assert reader.metadata.findtext("dataset/title") == "Observations of plants"
    first = [rows[0].data[qualname(term)] for term in ("scientificName", "decimalLatitude", "eventDate")]
    assert (len(rows), first) == (13, ["Sả, chanh", "-33.9", "2026-03-04T09:30:00+07:00"])


def test_whatever_was_ever_called_a_sensitive_taxon_has_its_position_obscured(plants, tmp_path):
    plants.verify(0, [50], label="orchid")
    plants.as_("admin").patch("taxa", json={"name": "orchid", "sensitive": True, "synonyms": ["Aus bus"]})
    said = [("Aus bus L.", "a"), ("mint", "a"), ("mint", "b"), ("mint", "c"), ("mint", "d")]
    place = {"latitude": "10.7625", "longitude": "106.6602"}
    ids = [
        plants.upload(synthetic.draw(0, number), label=label, group=group, **place).json()["id"]
        for number, (label, group) in enumerate(said)
    ]
    plants.review(ids[2], label="orchid")
    plants.upload(synthetic.draw(0, 3), who=1, label="orchid")
    for one in ids:
        plants.review(one, label="mint")
    assert ratoon_json("export", "plants", "-o", tmp_path / "out")["obscured"] == 4
    with (tmp_path / "out/observations.csv").open() as file:
        assert sorted(row["latitude"] for row in csv.DictReader(file)) == ["", *["10.7"] * 4, "10.7625"]
    copy = Plants(plants.stores, plants.root, "copy").create()
    copy.import_folder(tmp_path / "out")
    assert [one.latitude for one in copy.observations()] == [10.7625] + [None] * 5


@pytest.fixture
def walk(plants, tmp_path):
    """Two walkers each photograph a rare plant and, a minute later, a common one. Some rare ones have no position."""
    photos = {f"{n}.jpg": encode(picture(synthetic.draw(n % 2, n)).resize((1200, 900)), quality=61) for n in range(16)}
    folder = lay_out(tmp_path / "walk", photos)
    rows = [["file", "label", "lat", "lon", "date", "creator", "licence", "source", "group", "site"]]
    for n in range(16):
        place = ["", ""] if n % 8 == 6 else [round(12.3456 + n / 10**4, 4), 108.4321]
        credit = ["Hoa", "CC-BY-4.0"] if n < 8 else ["Minh", "CC-BY-NC-4.0"]
        group = f"stop {n % 2} {n // 4}"
        label = "Ocimum" if n % 2 else "Paphiopedilum"
        rows.append([f"{n}.jpg", label, *place, f"2025-11-20T08:{n:02}:17+07:00", *credit, f"page {n}", group, "ridge"])
    with (folder / "photos.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    (folder / "taxa.csv").write_text("scientificName,sensitive\nPaphiopedilum,yes\n")
    assert plants.import_folder(folder).imported == 16
    return plants


def exported(plants, path, form):
    """The export's zip, and for each observation the cells of all its rows."""
    exporter.run(plants.stores, plants.name, path, form, False, lambda *_: None)
    archive = zipfile.ZipFile(path)
    tables = ["observations.csv"] if form == "folders" else ["occurrence.csv", "multimedia.csv"]
    read = [csv.DictReader(io.StringIO(archive.read(table).decode("utf-8-sig"))) for table in tables]
    return archive, [{name: cell for row in rows for name, cell in row.items()} for rows in zip(*read, strict=True)]


@pytest.mark.parametrize("form", ["folders", "dwca"])
def test_no_cell_links_a_sensitive_record_to_an_exact_one(walk, tmp_path, form):
    _, rows = exported(walk, tmp_path / "out.zip", form)
    rare = [row for row in rows if "Paphiopedilum" in row.values()]
    common = [row for row in rows if "Ocimum" in row.values()]
    assert {"12.3457", "2025-11-20T08:01:17+07:00", "Hoa", "CC-BY-4.0", "page 1", "ridge"} <= set(common[0].values())
    shared = {cell for row in rare for cell in row.values()} & {cell for row in common for cell in row.values()}
    assert shared <= {"", "True", "False", "verified", "HumanObservation", "WGS84", "StillImage", "image/jpeg"}
    for told in ("2025-", "+07:00", "Hoa", "Minh", "CC-BY", "page ", "stop ", "ridge", "12.34"):
        assert told not in str(rare)
    assert sorted(row.get("latitude", row.get("decimalLatitude")) for row in rare) == [""] * 2 + ["12.3"] * 6


@pytest.mark.parametrize("form", ["folders", "dwca"])
def test_no_order_picture_or_credit_links_a_sensitive_record_to_an_exact_one(walk, tmp_path, form):
    archive, rows = exported(walk, tmp_path / "out.zip", form)
    files = [row.get("file") or row["identifier"] for row in rows]
    assert [file.partition("/")[0] for file in files] == ["Ocimum"] * 8 + ["Paphiopedilum"] * 8
    assert files[8:] == sorted(files[8:])
    assert [name for name in archive.namelist() if name.endswith(".jpg")] == files
    assert archive.read("taxa.csv").index(b"Ocimum") < archive.read("taxa.csv").index(b"Paphiopedilum")
    common, rare = (picture(archive.read(file)) for file in (files[0], files[-1]))
    assert (common.size, rare.size) == ((1200, 900), (1024, 768))
    assert rare.quantization != common.quantization
    lists = "Creators:\n  Hoa\n  Minh\n\nLicences:\n  CC-BY-4.0\n  CC-BY-NC-4.0\n"
    assert archive.read("credits.txt").decode().endswith(lists)


@pytest.mark.parametrize("form", ["folders", "dwca"])
def test_sensitive_records_import_again_with_their_groups(walk, tmp_path, form):
    exported(walk, tmp_path / "out.zip", form)
    copy = Plants(walk.stores, walk.root, "copy").create()
    report = copy.import_folder(tmp_path / "out.zip")
    assert (report.imported, report.skipped) == (16, [])
    assert len({row.group_id for row in copy.observations()}) == len({row.group_id for row in walk.observations()})
    assert walk.import_folder(tmp_path / "out.zip").duplicates == 16


@given(st.floats(-90, 90), st.floats(-180, 180))
def test_an_obscured_position_is_the_centre_of_its_cell(latitude, longitude):
    centre = positions.obscured(latitude, longitude)
    assert positions.obscured(*centre) == centre
    assert np.abs(np.subtract(centre, (latitude, longitude))).max() <= 0.1 + 1e-9


@pytest.mark.parametrize("form", ["JPEG", "progressive", "MPO", "PNG", "WEBP", "HEIF"])
@pytest.mark.parametrize("orientation", [1, 6])
def test_an_exported_picture_is_upright_and_has_no_tags(form, orientation):
    image, exif = picture(synthetic.draw(2, 0)), picture(tagged(synthetic.draw(2, 0))).getexif()
    exif[0x0112], exif[0x010E] = orientation, "by the old well"
    options = {
        "progressive": {"progressive": True},
        "MPO": {"save_all": True, "append_images": [Image.new("RGB", (8, 8))]},
    }
    photo = encode(
        image, form.replace("progressive", "JPEG"), exif=exif.tobytes(), comment="old well", **options.get(form, {})
    )
    exported, _ = untagged(photo + b"the old well" * (form == "JPEG"))
    assert (b"old well" in exported, dict(picture(exported).getexif())) == (False, {})
    error = np.abs(decode(exported, 160, 160).astype(int) - decode(photo, 160, 160)).mean()
    assert error == 0 if form == "PNG" or (orientation == 1 and form not in ("WEBP", "HEIF")) else error < 2


def test_excluded_licences_are_neither_trained_on_nor_exported(released, tmp_path):
    folder = lay_out(tmp_path / "data", {f"{number}.jpg": synthetic.draw(5, number) for number in range(20)})
    rows = "".join(f"{number}.jpg,new,CC_BY_NC_4_0,Someone | else\n" for number in range(20))
    (folder / "photos.csv").write_text(f"file,label,license,creator\n{rows}")
    released.import_folder(folder)
    assert released.work()[0]["released"]
    card = released.as_("admin").get("releases/2/card").json()
    assert {"creator": "Someone | else", "licence": "CC-BY-NC-4.0", "photos": 20} in card["credits"]
    assert "| Someone \\| else | CC-BY-NC-4.0 | 20 |" in ratoon("model", "card", "plants").stdout

    ratoon("project", "set", "plants", "excluded_licences=CC BY-NC")
    assert released.work()[0]["released"]
    card = ratoon_json("model", "card", "plants")
    assert (card["version"], card["credits"]) == (3, [{"creator": None, "licence": "unstated", "photos": 100}])
    report = ratoon_json("export", "plants", "-o", tmp_path / "out")
    assert (report["exported"], report["excluded"], (tmp_path / "out/new").exists()) == (100, 20, False)
