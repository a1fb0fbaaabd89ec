import numpy as np
import pytest

from ratoon_edge.answers import Thresholds
from ratoon_edge.model import Model
from ratoon_sim import synthetic
from ratoon_trainer import metrics
from ratoon_trainer.classifying import thresholds
from ratoon_trainer.execution import train_now
from tests.harness import ratoon, ratoon_json


@pytest.mark.parametrize("photos", [19, 60, 500])
def test_the_bounds_hold_for_new_photos(photos):
    # Scores are uniform, so a threshold is itself the share of new photos that fall below it.
    rng = np.random.default_rng(photos)
    fitted = [thresholds.from_scores(rng.random(photos), rng.random(photos)) for _ in range(3000)]
    assert 0.04 < np.mean([one.shortlist for one in fitted]) < 0.052
    assert 0.045 < np.mean([one.unknown for one in fitted]) < 0.087


def test_too_few_photos_promise_nothing():
    assert thresholds.from_scores(np.full(10, 0.001), np.full(10, 0.9)) == Thresholds()


def test_the_calibration_error_by_hand():
    confidence, right = np.array([0.9, 0.9, 0.9, 0.9, 0.5, 1.0]), np.array([1, 1, 1, 0, 1, 1], bool)
    assert metrics.calibration_error(confidence, right) == pytest.approx((4 * 0.15 + 0.5) / 6)


def test_a_release_knows_what_it_does_not_know(plants, tiny, tmp_path):
    plants.set(**tiny, strategy="refit", calibration_share=0.3)
    plants.import_folder(synthetic.write_folder(tmp_path / "photos", species=4, photos=50))
    plants.as_("admin").patch("taxa", json={"name": synthetic.label(1), "names": {"vi": "lá hai"}})
    gate = train_now(plants.stores, "plants", {})["gate"]
    model = Model(plants.artifact())
    known, unknown = (
        [model.identify(synthetic.draw(one, 900 + n)).kind == "unknown" for one in species for n in range(25)]
        for species in (range(4), range(4, 8))
    )
    assert np.mean(known) < 0.2 < 0.5 < np.mean(unknown)
    assert model.description["thresholds"]["unknown"] != Thresholds().unknown

    files = [tmp_path / "photos" / synthetic.label(1) / f"000{number}.jpg" for number in range(3)]
    ratoon("model", "export", "plants", "-o", tmp_path / "model.tflite")
    (offline,) = ratoon_json("identify", tmp_path / "model.tflite", *files, "--together", "--locale", "vi")
    parts = [("image", file.read_bytes()) for file in files]
    served = plants.as_("device").post("identify", files=parts, headers={"Accept-Language": "fr, vi-VN;q=0.8"}).json()
    assert served | {"photo": ""} == offline | {"photo": "", "version": 1}
    assert (served["kind"], served["name"], len(served["candidates"])) == ("species", "lá hai", 1)

    card = ratoon_json("model", "card", "plants")
    assert (card["size"], card["holdout"]["macro_f1"]) == (len(plants.artifact()), gate["macro_f1"])
    assert (card["photos"]["holdout"], card["holdout"]["shortlist_coverage"] >= gate["top1"]) == (gate["photos"], True)
