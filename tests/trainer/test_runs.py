import gzip
import json
import os
from datetime import timedelta

import pytest
from sqlalchemy import select

from ratoon import jobs
from ratoon.errors import Invalid
from ratoon.tables import Observation
from ratoon_edge.clock import system_clock
from ratoon_edge.device import Device
from ratoon_edge.model import Model
from ratoon_sim import synthetic
from ratoon_sim.clock import SimulatedClock
from ratoon_trainer.execution import execute, train_now
from tests.harness import latest, ratoon, ratoon_json


def answer(plants, species):
    return Model(plants.artifact()).identify(synthetic.draw(species, 900)).candidates[0].label


def mislabel(plants, numbers):
    for species in range(4):
        plants.verify(species, numbers, label=synthetic.label((species + 1) % 4))


def test_wrong_labels_are_refused_and_devices_keep_their_model(released, tmp_path):
    device = Device(tmp_path / "device", released.url, token=released.token("device"))
    device.sync()
    released.set(increment_size=200)
    mislabel(released, range(100, 150))
    (result,) = released.work()
    assert (result["released"], result["version"]) == (False, 1)
    assert released.status().runs[0].result["gate"]["reasons"] == result["reasons"] != []
    assert not device.sync().updated
    assert [device.identify(synthetic.draw(n, 900)).candidates[0].label for n in range(4)] == [
        synthetic.label(n) for n in range(4)
    ]


def test_releases_resume_after_a_batch_of_bad_labels(released):
    released.set(k=1, increment_size=200)
    released.work()
    version = released.status().version
    mislabel(released, range(100, 150))
    assert [result["released"] for result in released.work()] == [False]
    released.set(increment_size=8)
    good = {id for species in range(4) for id in released.verify(species, range(200, 202))}
    refused, resumed = released.work()
    assert (refused["released"], resumed["version"]) == (False, version + 1)
    assert "observations with suspect labels" in released.status().warnings[-1]
    back = {item["id"] for item in released.queue()}
    with released.stores.database.read() as session:
        holdout = set(session.scalars(select(Observation.public_id).where(Observation.split == "holdout")))
    assert (len(back - good), back & good) == (200, good & holdout)
    assert answer(released, 0) == synthetic.label(0)


def test_a_new_class_is_appended_and_an_emptied_one_keeps_its_place(released):
    released.set(k=100)
    before = Model(released.artifact()).labels
    ids = released.verify(4, range(12), label="a new species")
    released.verify(5, range(2), label="too few photos")
    assert train_now(released.stores, "plants", {})["released"]
    assert (Model(released.artifact()).labels, answer(released, 4)) == ([*before, "a new species"], "a new species")
    for id in ids:
        released.review(id, "reject")
    assert train_now(released.stores, "plants", {})["released"]
    candidates = Model(released.artifact()).identify(synthetic.draw(4, 900), top=10).candidates
    scores = {one.label: one.score for one in candidates}
    assert scores["a new species"] < 0.001


def test_a_refit_reads_no_training_photo_twice(released):
    with released.stores.database.read() as session:
        old = session.scalars(select(Observation.sha256).where(Observation.split == "train")).all()
    for path in released.stored_objects():
        if path.name in old:
            path.unlink()
    encoder = latest(released).parts["encoder"]
    released.verify(0, range(100, 120))
    assert [result["released"] for result in released.work()] == [True]
    assert latest(released).parts["encoder"] == encoder


def test_a_strategy_never_sees_holdout_or_unverified_photos(released, monkeypatch):
    from ratoon_trainer.strategies.refit import Refit

    seen, update = set(), Refit.update

    def spy(self, previous, pool, task):
        seen.update(sample.photo for sample in (*pool.train, *pool.calibration))
        return update(self, previous, pool, task)

    monkeypatch.setattr(Refit, "update", spy)
    released.upload(synthetic.draw(0, 100), label=synthetic.label(0))
    train_now(released.stores, "plants", {})
    with released.stores.database.read() as session:
        allowed = select(Observation.sha256).where(Observation.state == "verified", Observation.split != "holdout")
        assert seen == set(session.scalars(allowed))


def test_a_release_says_what_made_it(released):
    ids = released.verify(0, range(100, 120))
    released.work()
    record = json.loads(gzip.decompress(released.stores.models("plants").get(latest(released).provenance)))
    assert {one["id"] for one in record["observations"] if one["new"]} == set(ids)
    assert (record["parent"], record["settings"]["image_size"], len(record["observations"])) == (1, 32, 120)
    assert record["code"].keys() >= {"ratoon", "torch"}


def test_runs_that_queue_up_publish_once(released):
    released.set(increment_size=2)
    released.verify(0, range(100, 110))
    assert [result["released"] for result in released.work()] == [True, False, False]


def test_a_worker_that_stalled_past_its_lease_cannot_publish(released):
    released.stores.clock = clock = SimulatedClock(system_clock())
    released.verify(0, range(100, 120))
    stalled = jobs.claim_next(released.stores)
    clock.advance(timedelta(minutes=2))
    successor = jobs.claim_next(released.stores)
    with pytest.raises(jobs.LeaseLost):
        execute(released.stores, stalled)
    assert released.status().version == 1
    assert execute(released.stores, successor)["version"] == 2


def test_a_label_that_a_curator_confirms_is_not_doubted_again(released):
    released.set(k=100)
    mislabel(released, range(100, 150))
    assert [train_now(released.stores, "plants", {})["sent_back"] for _ in range(2)] == [0, 200]
    for item in released.queue():
        released.review(item["id"])
    assert [result["sent_back"] for result in released.work()] == [0]


def test_a_refused_trial_with_other_settings_blames_no_label_and_replaces_no_run(released):
    mislabel(released, range(100, 150))
    for _ in range(2):
        assert not train_now(released.stores, "plants", {"field_weight": 2})["released"]
    assert released.queue() == []
    assert released.work()[0]["gate"]


def test_an_admin_overrides_a_refusal_on_the_record(released):
    released.set(k=100)
    mislabel(released, range(100, 150))
    run, admin = train_now(released.stores, "plants", {})["run"], released.as_("admin")
    assert admin.post(f"runs/{run}/override", json={"reason": " "}).status_code == 422
    assert admin.post(f"runs/{run}/override", json={"reason": "the old labels were wrong"}).status_code == 202
    (result,) = released.work()
    assert (result["version"], answer(released, 0)) == (2, synthetic.label(1))
    assert result["reasons"][0].endswith(f"overrode run {run}: the old labels were wrong")
    assert admin.post(f"runs/{run}/override", json={"reason": "again"}).status_code == 409
    assert train_now(released.stores, "plants", {})["released"]


def test_a_toxic_species_taken_for_another_holds_the_release(plants, tiny, photo_folder):
    # It has too few photos to enter the model, and looks just like a species that is in it.
    plants.set(**tiny, strategy="refit", k=100, min_class_photos=12, experts=1)
    plants.import_folder(photo_folder)
    plants.verify(0, range(200, 209), label="hemlock")
    ratoon("taxon", "set", "plants", "Hemlock", "--toxicity", "toxic")
    result = train_now(plants.stores, "plants", {})
    assert (result["released"], result["gate"]["held"]) == (False, True)
    assert "held for an admin" in plants.status().warnings[0]
    assert ratoon_json("run", "override", "plants", result["run"], "--reason", "checked")["version"] == 1
    assert plants.status().warnings == []


def test_training_that_diverges_is_an_error_and_no_model(plants, tiny, photo_folder):
    plants.import_folder(photo_folder)
    with pytest.raises(Invalid, match="diverged"):
        train_now(plants.stores, "plants", tiny | {"strategy": "naive", "learning_rate": 1e38, "base_epochs": 1})


def test_a_missing_photo_is_named_and_the_run_goes_on(released):
    id, _ = released.verify(0, [100, 101])
    digest = released.as_("admin").get(f"observations/{id}").json()["sha256"]
    next(path for path in released.stored_objects() if path.name == digest).unlink()
    assert train_now(released.stores, "plants", {"gate_tolerance": 1})["released"]
    assert id in ratoon("check", "--quick", check=False).stderr


def test_weights_that_cannot_be_downloaded_name_the_setting(plants, photo_folder, tmp_path):
    plants.import_folder(photo_folder)
    failure = ratoon("train", "plants", check=False, env=os.environ | {"HF_HOME": str(tmp_path / "empty cache")})
    assert failure.returncode == 1
    assert "backbone_weights" in failure.stderr.splitlines()[-1]
    assert "backbone_weights" in plants.status().warnings[0]
    assert plants.status().version == 0


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"backbone": "no_such_network"}, "no pretrained model named"),
        ({"backbone": "test_efficientnet.no_such_tag"}, "no pretrained model named"),
        ({"backbone": "test_byobnet"}, "does not hold weights for test_byobnet"),
        ({"backbone_weights": "missing.safetensors"}, "no such file"),
    ],
)
def test_wrong_weights_never_become_random_ones(plants, tiny, photo_folder, settings, cause):
    plants.import_folder(photo_folder)
    with pytest.raises(Invalid, match=cause):
        train_now(plants.stores, "plants", tiny | settings)
