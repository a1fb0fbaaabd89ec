import unicodedata
import zipfile
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ratoon.errors import Invalid
from ratoon.importing import dates, sources
from ratoon.importing.sources import Reading
from ratoon_sim import synthetic
from tests.harness import lay_out, ratoon, ratoon_json

CLEAN = """file,label,latitude,longitude,captured_at,creator,licence,group
ảnh/a.jpg,Sả chanh,10.7625,106.6602,2026-03-24T09:30:00+07:00,Lan,CC-BY-4.0,one
ảnh/b.jpg,Mentha arvensis,-33.9249,18.4241,2026-03-04,Bình,CC0-1.0,
"""


@pytest.fixture
def folder(tmp_path):
    return lay_out(tmp_path / "data", {"ảnh/a.jpg": 0, "ảnh/b.jpg": 1, "ảnh/c.jpg": 2})


def read(folder, text, **reading):
    (folder / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    with sources.opened(folder / "table.csv", Reading(**reading)) as source:
        return [getattr(one, "reason", None) or (one.photo(), one.taxon, one.details) for one in source.items()]


def semicolons(text):
    return text.replace(",", ";").replace("10.7625", "10,7625").replace("-33.9249", "\N{MINUS SIGN}33,9249")


SAVED = {
    "semicolons and decimal commas": semicolons,
    "tabs and Windows line ends": lambda text: text.replace(",", "\t").replace("\n", "\r\n"),
    "a byte-order mark": lambda text: "\ufeff" + text,
    "a title above": lambda text: "Species, by label\n\nsep=,\n" + text,
    "empty rows": lambda text: text.replace("\n", "\n\n,,,,\n"),
    "other headers": lambda text: text.replace("file,label,latitude", "File Name, LABEL ,Lat").replace("ce,", "se,"),
    "decomposed letters": lambda text: unicodedata.normalize("NFD", text),
    "Windows paths": lambda text: text.replace("ảnh/a.jpg", ".\\ảnh\\A.JPG"),
    "quotes and spaces": lambda text: text.replace(",Sả chanh,", ', "Sả\N{NO-BREAK SPACE}chanh",'),
    "day first": lambda text: text.replace("2026-03-24T09", "24/03/2026 09").replace("2026-03-04", "04/03/2026"),
    "month first": lambda text: text.replace("2026-03-24T09", "3/24/26 9").replace("2026-03-04", "3/4/26"),
    "dots and names": lambda text: text.replace("2026-03-24T", "24 Mar 2026 ").replace("2026-03-04", "04.03.2026"),
    "licences by URL": lambda text: text.replace("CC-BY-4.0", "https://creativecommons.org/licenses/by/4.0/deed.vi"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_as_people_save_it_reads_as_a_clean_one(folder, way):
    clean = read(folder, CLEAN)
    assert (clean[0][1].name, clean[1][2].latitude, clean[1][2].creator) == ("Sả chanh", -33.9249, "Bình")
    assert read(folder, SAVED[way](CLEAN)) == clean


def test_an_ambiguous_date_names_the_option_that_settles_it(folder):
    table = "file,label,date\nảnh/a.jpg,mint,03/04/2026\nảnh/b.jpg,mint,2026-05-06\n"
    ambiguous, clear = read(folder, table)
    assert "'03/04/2026' is ambiguous" in ambiguous
    assert "--date-order" in ambiguous
    assert clear[2].captured_at.month == 5
    assert [read(folder, table, date_order=order)[0][2].captured_at.month for order in ("dmy", "mdy")] == [4, 3]


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("2019-08-14 00:02:39 UTC", "2019-08-14T00:02:39+00:00"),
        ("Wed Jun 24 2020 20:58:14 GMT-0400 (EDT)", "2020-06-24T20:58:14-04:00"),
        ("24/03/2026 9:30 PM GMT+7", "2026-03-24T21:30:00+07:00"),
        ("2026/03/04", "2026-03-04T00:00:00"),
        ("2026:03:04 09:30:00", "2026-03-04T09:30:00"),
        ("20260304", "2026-03-04T00:00:00"),
        ("2020-06-01/2020-06-05", "2020-06-01T00:00:00"),
        ("03. 04. 2026.", "2026-04-03T00:00:00"),
        ("2026-03-04 09.30", "2026-03-04T09:30:00"),
        ("2020-06", None),
        ("1987", None),
    ],
)
def test_dates(text, meant):
    found = dates.parse(text, None)
    assert (found and found.isoformat()) == meant


@pytest.mark.parametrize(
    "text",
    [
        "46085",
        "1772616600",
        "March 4",
        "2026-03-04 9:30 IST",
        "31/31/2026",
        "03 / 04-2026",
        "03/04/2026-09:30",
        "03,04,2026",
        "soon",
    ],
)
def test_a_date_that_would_take_a_guess_is_refused(text):
    with pytest.raises(Invalid, match="date"):
        dates.parse(text, None)


@given(st.dates(datetime.fromisoformat("1990-01-01").date(), datetime.fromisoformat("2040-01-01").date()), st.data())
def test_a_date_is_read_rightly_or_not_at_all(day, data):
    form = data.draw(st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d-%m-%y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"]))
    try:
        assert dates.parse(day.strftime(form), None).date() == day
    except Invalid:
        assert day.day <= 12


def test_one_bad_row_never_stops_the_rest(plants, folder, tmp_path):
    (tmp_path / "outside.jpg").write_bytes(synthetic.draw(0, 9))
    (folder / "link.jpg").symlink_to(tmp_path / "outside.jpg")
    rows = {
        'ảnh/a.jpg,"mint,1,2': "quote",
        "ảnh/a.jpg,mint,10,5,106,6": "6 cells",
        "ảnh/a.jpg,mint,10,5,,": "6 cells",
        "ảnh/a.jpg,mint,106.6,10.5": "swapped",
        "ảnh/a.jpg,mint,ca. 10,106": "not a number",
        "ảnh/a.jpg,,,": "label",
        "ảnh/missing.jpg,mint,,": "no file",
        "table.csv,mint,,": "not an image",
        "../outside.jpg,mint,,": "outside",
        f"{tmp_path / 'outside.jpg'},mint,,": "outside",
        "link.jpg,mint,,": "outside",
        "ảnh/a\0.jpg,mint,,": "not a usable path",
        "ảnh/a.jpg,taxon:77,,": "no taxon",
    }
    (folder / "table.csv").write_text("\n".join(["file,label,lat,lon", *rows, "ảnh/b.jpg,mint,n/a,NaN"]))
    report = plants.import_folder(folder / "table.csv")
    reasons = {one.where: one.reason for one in report.skipped}
    for line, cause in enumerate(rows.values(), 2):
        assert cause in reasons[f"table.csv, line {line}"]
    assert (report.imported, len(reasons)) == (1, len(rows))


@pytest.mark.parametrize(
    ("content", "cause"),
    [(CLEAN.encode("utf-16"), "CSV UTF-8"), (b"", "is empty"), ("tệp;nhãn\na.jpg;sả".encode(), "--column file=")],
)
def test_a_table_that_cannot_be_read_says_why(folder, content, cause):
    with pytest.raises(Invalid, match=cause):
        read(folder, content)


def test_the_operator_can_name_the_columns(plants, folder):
    (folder / "table.csv").write_text("Tệp;species;Bệnh\nảnh/a.jpg;Coffea arabica;rust\nảnh/b.jpg;Coffea arabica;phoma")
    report = ratoon_json("import", "plants", folder / "table.csv", "--column", "file=tệp", "--column", "label=Bệnh")
    assert (report["imported"], report["columns"]["label"]) == (2, "Bệnh")
    assert [one["name"] for one in plants.taxa()] == ["rust", "phoma"]
    assert "no column 'x'" in ratoon("import", "plants", folder / "table.csv", "--column=label=x", check=False).stderr


@pytest.mark.parametrize("packed", [False, True])
def test_a_table_labels_the_folder_that_holds_it(plants, folder, packed):
    (folder / "labels.csv").write_text(CLEAN)
    if packed:
        with zipfile.ZipFile(folder := folder.with_suffix(".zip"), "w") as archive:
            for file in folder.with_suffix("").rglob("*"):
                archive.write(file, file.relative_to(folder.parent))
    report = plants.import_folder(folder)
    assert [one["name"] for one in plants.taxa()] == ["Sả chanh", "Mentha arvensis"]
    assert [one.where for one in report.skipped] == ["ảnh/c.jpg"]
    first = plants.observations()[0]
    assert (first.captured_at, first.longitude, first.creator, first.licence) == (
        "2026-03-24T09:30:00+07:00",
        106.6602,
        "Lan",
        "CC-BY-4.0",
    )


def test_photos_of_one_occurrence_stay_on_one_side_of_the_holdout(either_database, plants, tmp_path):
    folder = lay_out(tmp_path / "data", {f"{number}.jpg": number for number in range(90)})
    (folder / "t.csv").write_text("file,label,occurrenceID\n" + "".join(f"{n}.jpg,mint,{n % 30}\n" for n in range(90)))
    plants.import_folder(folder / "t.csv")
    sides = {(one.group_name, one.split) for one in plants.observations()}
    assert (len(sides), sum(split == "holdout" for _, split in sides)) == (30, 6)


def test_a_table_beside_photos_is_neither_overlooked_nor_in_the_way(plants, folder):
    (folder / "labels.csv").write_text("filename,disease\nảnh/a.jpg,rust\n")
    with pytest.raises(Invalid, match="--column label="):
        plants.import_folder(folder)
    notes = {"notes.csv": "ghi chú".encode("utf-16"), "credits.csv": b"file,name\ntest_set/mint/a.jpg,somebody"}
    plants.import_folder(lay_out(folder, {"test_set/mint/a.jpg": 5, **notes}))
    assert [one["name"] for one in plants.taxa()] == ["mint", "ảnh"]


def test_flags_hold_for_photos_that_await_review(plants, folder):
    (folder / "t.csv").write_text("file,label,lat,lon,sensitive,notes\nảnh/a.jpg,ginseng,15.0123,107.9876,yes,\n")
    assert plants.import_folder(folder / "t.csv", unverified=True).ignored_columns == ["notes"]
    assert ratoon_json("export", "plants", "--pending", "-o", folder / "out")["obscured"] == 1
