"""An export conceals every photo of a sensitive plant, whatever has become of the group that it is in."""

import csv

import pytest

from ratoon_sim import synthetic
from tests.harness import encode, picture, ratoon

RARE = "Panax vietnamensis"
SITE = {"latitude": 10.54321, "longitude": 106.12345}


@pytest.fixture
def verify(plants):
    plants.as_("curator").post("taxa", json={"name": RARE})
    plants.as_("admin").patch("taxa", json={"name": RARE, "sensitive": True}).raise_for_status()

    def verify(photo, label, **fields):
        id = plants.upload(photo, label=label, **SITE, **fields).json()["id"]
        plants.review(id).raise_for_status()
        return id

    return verify


def exported_latitudes(folder):
    ratoon("export", "plants", "-o", folder)
    with (folder / "observations.csv").open(encoding="utf-8-sig") as file:
        return [row["latitude"] for row in csv.DictReader(file)]


def test_erasing_the_photo_that_named_the_plant_leaves_its_others_concealed(plants, verify, tmp_path):
    named = verify(synthetic.draw(0, 1), RARE, group="p1")
    verify(synthetic.draw(0, 2), "Araliaceae", group="p1")
    plants.as_("device").delete(f"observations/{named}", params={"erase": True}).raise_for_status()
    assert exported_latitudes(tmp_path / "out") == ["10.5"]


def test_a_near_duplicate_in_another_group_is_concealed(plants, verify, tmp_path):
    verify(synthetic.draw(0, 1), "Araliaceae", who=1)
    verify(synthetic.draw(0, 2), RARE, group="p1")
    verify(encode(picture(synthetic.draw(0, 1)), quality=80), RARE, group="p1")
    assert len({photo.group_id for photo in plants.observations()}) == 2
    assert exported_latitudes(tmp_path / "out") == ["10.5"] * 3
