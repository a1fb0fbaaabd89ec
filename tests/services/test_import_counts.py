import pytest

from ratoon.errors import Invalid
from ratoon.importing import columns
from ratoon.importing.sources import Reading
from ratoon_sim import rosettes
from tests.harness import Plants, lay_out, ratoon, ratoon_json


def facts(project):
    return sorted(
        (one.count, one.group_name, one.domain, one.split, sorted(one.media)) for one in project.observations()
    )


def test_a_table_of_counts_is_imported_exported_and_imported_again(leaves, tmp_path):
    folder = rosettes.write_folder(tmp_path / "cress", 10)
    assert ratoon_json("import", "leaves", folder)["imported"] == 20
    assert ratoon_json("import", "leaves", folder / "counts.csv")["duplicates"] == 20
    assert sorted(one.count for one in leaves.observations()) == sorted(2 * [rosettes.draw(n).count for n in range(10)])
    assert len({(plant, split) for _, plant, _, split, _ in facts(leaves)}) == 10

    ratoon("export", "leaves", "-o", tmp_path / "out.zip")
    (copy := Plants(leaves.stores, name="copy").create(task="count")).import_folder(tmp_path / "out.zip")
    assert facts(copy) == facts(leaves)
    assert leaves.import_folder(tmp_path / "out.zip").duplicates == 20


def test_each_bad_row_is_named_and_the_rest_go_on(leaves, tmp_path):
    rows = ["RGB;Leaf count;Plant;Depth;Species", "0.jpg;7,0;;;Zea", "1.jpg;0;;NA;", "2.jpg;-1;;;", "3.jpg;2,5;;;"]
    rows += ["4.jpg;;;;", "5.jpg;3;;gone.png;", "6.jpg;3;;5.jpg;", "0.jpg;8;;;"]
    folder = lay_out(
        tmp_path / "maize", {"counts.csv": "\r\n".join(rows).encode("utf-8-sig")} | {f"{n}.jpg": n for n in range(7)}
    )
    report = leaves.import_folder(folder)
    assert [(one.count, one.domain) for one in leaves.observations()] == [(7, "maize"), (0, "maize")]
    causes = ["whole number", "whole number", "no count", "no file 'gone.png'", "depth: ", "with 7 leaves"]
    assert [cause in one.reason for cause, one in zip(causes, report.skipped, strict=True)] == [True] * 6
    assert report.ignored_columns == ["Species"]


def test_a_source_for_the_other_task_is_refused(plants, leaves, photo_folder, tmp_path):
    with pytest.raises(Invalid, match="counts come in a table"):
        leaves.import_folder(photo_folder)
    folder = rosettes.write_folder(tmp_path / "cress", 2)
    with pytest.raises(Invalid, match="--task count"):
        plants.import_folder(folder)


def test_plant_ids_that_come_late_still_keep_a_plant_on_one_side(leaves, tmp_path):
    rows = "".join(f"{n}.jpg,3,{n // 5}\n" for n in range(20))
    folder = lay_out(
        tmp_path / "kale", {"counts.csv": f"rgb,count,tag\n{rows}".encode()} | {f"{n}.jpg": n for n in range(20)}
    )
    leaves.import_folder(folder)
    assert "holdout" in {one.split for one in leaves.observations()}
    leaves.import_folder(folder, Reading(columns={"group": "tag"}))
    assert len({(one.group_name, one.group_id, one.split) for one in leaves.observations()}) == 4


def test_a_plants_id_goes_before_other_columns_that_could_group_it():
    assert columns.match(["observation_id", "group", "Plant ID", "rgb", "count"], {}, counts=True)["group"] == 2


def test_a_count_with_an_exponent_is_read_if_it_is_whole(leaves, tmp_path):
    counts = ["4.000000000000000000e+00", "1,20E+01", "1.25e1", "1e5"]
    table = "rgb;count\n" + "".join(f"{n}.jpg;{count}\n" for n, count in enumerate(counts))
    report = leaves.import_folder(
        lay_out(tmp_path / "kale", {"counts.csv": table.encode()} | {f"{n}.jpg": n for n in range(4)})
    )
    assert [one.count for one in leaves.observations()] == [4, 12]
    assert ["whole number" in one.reason for one in report.skipped] == [True, True]
