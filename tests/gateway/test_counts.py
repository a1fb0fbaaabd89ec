import numpy as np
import pytest
from PIL import Image

from ratoon.errors import Conflict, Invalid
from ratoon_edge import media
from ratoon_sim import rosettes
from ratoon_trainer.execution import train_now
from tests.harness import encode, picture, send

ROSETTE = rosettes.draw(1)


def test_every_picture_comes_back_as_it_was_measured(leaves):
    record = send(leaves, ROSETTE, count=7, group="pot 1", domain="morning").json()
    assert (record["count"], record["label"], record["media"]) == (7, None, media.hashes(ROSETTE.parts))
    for role in media.MODALITIES:
        url = f"observations/{record['id']}/{role}"
        served = picture(leaves.as_("device").get(url).content)
        assert served.mode == "I;16"
        np.testing.assert_array_equal(served, picture(ROSETTE.parts[role]))
        assert picture(leaves.as_("curator").get(url, params={"side": 64}).content).size == (64, 64)
        assert leaves.as_("device", 1).get(url).status_code == 404
    assert picture(leaves.as_("device").get(f"observations/{record['id']}/image").content).format == "JPEG"
    plain = leaves.upload(ROSETTE.parts["image"]).json()
    assert leaves.as_("device").get(f"observations/{plain['id']}/depth").status_code == 404


def test_a_repeat_is_known_by_all_its_pictures(leaves):
    assert [send(leaves, ROSETTE, id="a").status_code for _ in range(2)] == [201, 200]
    other = {"depth": rosettes.draw(2).parts["depth"]}
    assert send(leaves, ROSETTE, id="a", **other).status_code == 409
    assert send(leaves, ROSETTE, id="b", **other).status_code == 201
    assert len({one.group_id for one in leaves.observations()}) == 1


@pytest.mark.parametrize("count", [-1, 2.5, "many", "7.000", "1.25e1", "1e5", 10_001, True, "nan"])
def test_a_count_that_is_no_whole_number_is_refused(leaves, count):
    id = send(leaves, ROSETTE).json()["id"]
    for answer in (send(leaves, rosettes.draw(2), count=count), leaves.review(id, count=count)):
        assert (answer.status_code, "whole number of leaves" in answer.json()["detail"]) == (422, True)
    assert [one.state for one in leaves.observations()] == ["pending"]


def test_what_a_project_has_no_use_for_is_refused(plants, leaves):
    leaves.set(modalities="depth")
    photo, id = ROSETTE.parts["image"], plants.upload(ROSETTE.parts["image"], label="a").json()["id"]
    for answer, cause in (
        (send(leaves, ROSETTE), "takes no `thermal`"),
        (leaves.upload(photo, label="Brassica"), "takes no `label`"),
        (leaves.upload(photo, depth=photo), "depth: the file is not an image"),
        (leaves.upload(media.pack(**ROSETTE.parts)), "zip"),
        (leaves.as_("device").post("identify", files=ROSETTE.parts), "takes no `thermal`"),
        (plants.upload(photo, depth=ROSETTE.parts["depth"]), "takes no `depth`"),
        (plants.upload(photo, count=3), "takes no `count`"),
        (plants.review(id, count=3), "takes no `count`"),
    ):
        assert (answer.status_code, cause in answer.json()["detail"]) == (422, True)
    assert leaves.observations() == []


def test_a_curator_accepts_corrects_and_undoes_a_count(leaves):
    id = send(leaves, ROSETTE, count="0").json()["id"]
    steps = [{}, {"count": 9}, {}, {"decision": "undo"}, {"decision": "undo"}, {"decision": "reject"}]
    records = [leaves.review(id, **step).json() for step in steps]
    assert [one["count"] for one in records[:5]] == [0, 9, 9, 9, 0]
    assert [one["state"] for one in records] == ["verified"] * 5 + ["rejected"]
    assert leaves.as_("device").get("contributors/me").json()["wrong"] == 1
    uncounted = send(leaves, rosettes.draw(2)).json()["id"]
    assert "send `count`" in leaves.review(uncounted).json()["detail"]


def test_the_frames_of_a_plant_share_a_split_whoever_sends_them(leaves):
    for frame, plant in np.ndindex(3, 10):
        noise = Image.fromarray(np.random.default_rng([frame, plant]).integers(256, size=(32, 32, 3), dtype=np.uint8))
        name = {"plant" if frame else "group": f"pot {plant}"}
        leaves.upload(encode(noise), who=frame, count=3, domain=f"day {frame}", **name).raise_for_status()
    pairs = {(one.group_name, one.split) for one in leaves.observations()}
    assert (len(pairs), {split for _, split in pairs} >= {"train", "holdout"}) == (10, True)


def test_settings_follow_the_task(plants, leaves):
    settings = leaves.as_("admin").get("settings").json()
    assert (settings["batch_size"], settings["buffer_size"], settings["triage"]) == (8, 80, False)
    for project, change in (
        (leaves, {"strategy": "lwf"}),
        (plants, {"strategy": "mclc"}),
        (plants, {"modalities": "depth"}),
    ):
        with pytest.raises(Invalid, match="task is"):
            project.set(**change)
    with pytest.raises(Invalid, match="a run cannot have another"):
        train_now(plants.stores, "plants", {"task": "count"})
    send(leaves, ROSETTE)
    with pytest.raises(Conflict, match="stays count"):
        leaves.set(task="classify")
