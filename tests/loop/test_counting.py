"""The loop for counts, with `ratoon serve` as a process of its own."""

import numpy as np
import pytest

from ratoon_edge.device import Device
from ratoon_edge.errors import ModelError
from ratoon_sim import rosettes
from ratoon_trainer.execution import train_now
from tests.harness import Plants, as_words, eventually, lay_out, ratoon, ratoon_json

UNSEEN = [rosettes.draw(plant) for plant in range(900, 940)]


def test_multimodal_uploads_go_through_review_and_the_gate_to_a_count_on_a_device(stores, tiny, start, tmp_path):
    _, url = start("serve", "--port", "0")
    leaves = Plants(stores, url).create(**tiny | {"image_size": 64}, task="count", strategy="refit", increment_size=40)
    device = Device(tmp_path / "device", leaves.url, enrolment_key=leaves.token("enrol"))
    for version, light in enumerate(rosettes.LIGHTS, 1):
        truth = {}
        for plant in range(100 * version, 100 * version + 80):
            rosette = rosettes.draw(plant, light=light)
            truth[f"plant {plant}"], (photo, depth, thermal) = rosette.count, rosette.parts.values()
            said = {"count": rosette.count + 20 * (plant % 5 == 0), "group": f"plant {plant}", "domain": light}
            device.capture(photo, depth=depth, thermal=None if plant % 40 == 0 else thermal, **said)
        assert device.sync().uploaded == 80
        for item in leaves.queue():
            leaves.review(item["id"], count=truth[item["group"]]).raise_for_status()
        eventually(lambda: not leaves.status().unfinished_jobs)
        assert (device.sync().updated, device.version) == (True, version)

    verdict = leaves.status().runs[0].result["gate"]
    assert [one["name"] for one in verdict["domains"]] == ["evening", "morning"]
    assert leaves.manifest()["patches"][0]["size"] < leaves.manifest()["artifact"]["size"] / 10
    counts = np.array([one.count for one in UNSEEN])
    full = [device.count(one.parts["image"], depth=one.parts["depth"], thermal=one.parts["thermal"]) for one in UNSEEN]
    plain = [device.count(one.parts["image"]) for one in UNSEEN]
    with_all, with_photo = (np.mean(([one.estimate for one in found] - counts) ** 2) for found in (full, plain))
    assert with_all < with_photo / 2 < counts.var()
    with pytest.raises(ModelError, match="call count"):
        device.identify(UNSEEN[0].parts["image"])

    files = lay_out(tmp_path / "one", UNSEEN[0].parts)
    ratoon("model", "export", "plants", "-o", model := tmp_path / "leaves.tflite")
    (offline,) = ratoon_json(
        "identify", model, files / "image", "--depth", files / "depth", "--thermal", files / "thermal"
    )
    served = leaves.as_("device").post("identify", files=UNSEEN[0].parts).json()
    assert offline["count"] == served["count"] == full[0].count
    assert "| evening |" in ratoon("model", "card", "plants").stdout
    assert "MSE" in ratoon("status", "plants").stdout


def test_wrong_counts_are_refused_and_go_back_to_review(leaves, tiny, tmp_path):
    leaves.set(**tiny, strategy="refit", modalities="none", increment_size=10**6)
    for plant in range(100):
        if plant == 60:
            assert train_now(leaves.stores, "leaves", {})["released"]
        rosette = rosettes.draw(plant)
        leaves.review(leaves.upload(rosette.parts["image"]).json()["id"], count=rosette.count + 30 * (plant >= 60))
    first, second = (train_now(leaves.stores, "leaves", {}) for _ in range(2))
    assert (first["released"], first["sent_back"], second["released"], second["sent_back"]) == (False, 0, False, 40)
    assert [result["released"] for result in leaves.work()] == [True]


def test_the_demo_counts(tiny):
    report = ratoon_json("demo", "--task", "count", "--devices", 2, *(f"--set={word}" for word in as_words(tiny)))
    assert (report["stored"], report["devices_current"], report["synthetic"]) == (report["captured"], 2, True)
    assert len(report["releases"]) > 1 and report["releases"][-1]["mse"] < 4
