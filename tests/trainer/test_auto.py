from datetime import UTC, datetime, timedelta

import pytest

from ratoon import jobs
from ratoon.tables import Lane
from ratoon_sim import synthetic
from ratoon_trainer import proposal
from ratoon_trainer.execution import estimated_finish, execute, train_now
from ratoon_trainer.proposal import Proposal
from tests.harness import latest, ratoon

LAST = Proposal("", photos=1000, classes=50)
RECENT = ["photo"] * 100


@pytest.mark.parametrize(
    ("photos", "classes", "reason"),
    [(1499, 59, None), (1500, 50, "photos have grown from 1000 to 1500"), (1100, 60, "classes have grown from 50")],
)
def test_it_goes_deep_when_the_pool_has_grown_a_lot(photos, classes, reason):
    found = proposal.by_growth(LAST, photos, classes)
    assert reason in found.reason if reason else found is None


def test_the_teacher_is_asked_only_when_it_could_be_ahead_and_ever_more_seldom():
    assert proposal.by_errors(LAST, 1150, RECENT, 0.95) is None
    assert proposal.by_errors(LAST, 1150, RECENT[:20], 0.5) is None
    asked = proposal.by_errors(LAST, 1150, RECENT, 0.7)
    assert [proposal.by_teacher(asked, accuracy)[0] for accuracy in (0.75, 0.9)] == [False, True]
    assert [bool(proposal.by_errors(asked, photos, RECENT, 0.7)) for photos in (1299, 1300)] == [False, True]


@pytest.fixture
def deep_queued(released):
    released.set(strategy="auto", gate_tolerance=1)
    released.verify(0, range(100, 120))
    result = execute(released.stores, jobs.claim_next(released.stores))
    assert (result["version"], result["deep"]["reason"]) == (2, "the backbone has not been adapted to this project yet")
    execute(released.stores, jobs.claim_next(released.stores, [Lane.PATCH]))
    return released


def test_refits_go_on_during_a_deep_run_whose_release_then_has_their_photos(deep_queued):
    plants, refits = deep_queued, []
    frozen = latest(plants).parts["encoder"]

    def meanwhile(stage, *_):
        if stage == "training" and not refits:
            plants.verify(4, range(40))
            refits.append(execute(plants.stores, jobs.claim_next(plants.stores)))

    execute(plants.stores, jobs.claim_next(plants.stores, [Lane.DEEP]), meanwhile)
    assert (refits[0]["version"], refits[0]["deep"], latest(plants).parts["encoder"]) == (3, None, frozen)
    assert plants.work()[0]["version"] == 4
    assert (len(latest(plants).classes), latest(plants).parts["encoder"] != frozen) == (5, True)


def test_a_running_deep_run_shows_its_finish_and_can_be_cancelled_for_good(deep_queued):
    plants = deep_queued
    plants.set(deep_steps=10**5, deep_epochs=10**5)
    claim, said = jobs.claim_next(plants.stores), []

    def cancel_once_it_shows(*_):
        if not said and (plants.status().runs[0].progress or {}).get("finish"):
            said.append(ratoon("status", "plants").stdout)
            plants.as_("admin").delete(f"runs/{claim.job_id}").raise_for_status()

    with pytest.raises(jobs.LeaseLost, match="cancelled"):
        execute(plants.stores, claim, cancel_once_it_shows)
    assert "ends about" in said[0]
    plants.verify(1, range(100, 140))
    assert [(result["version"], result["deep"]) for result in plants.work()] == [(3, None)]


def test_a_deep_runs_encoder_gets_another_chance_after_bad_labels(deep_queued):
    plants, frozen = deep_queued, latest(deep_queued).parts["encoder"]
    plants.set(k=100)
    execute(plants.stores, jobs.claim_next(plants.stores, [Lane.DEEP]))
    bad = [id for species in range(2) for id in plants.verify(species, range(200, 260), synthetic.label(1 - species))]
    assert [result["released"] for result in plants.work()] == [False]
    for id in bad:
        plants.review(id, "reject")
    train_now(plants.stores, "plants", {})
    assert "was refused" in plants.status().warnings[0]
    assert [result["released"] for result in plants.work()] == [True]
    assert (latest(plants).parts["encoder"] != frozen, plants.status().warnings) == (True, [])


def test_with_nothing_new_train_takes_up_the_queued_deep_run(deep_queued):
    assert train_now(deep_queued.stores, "plants", {})["version"] == 3
    assert [run.kind for run in deep_queued.status().runs[:3]] == ["run", "deep", "run"]
    assert deep_queued.work() == []


def test_a_teacher_that_is_no_better_costs_no_training(deep_queued, monkeypatch):
    monkeypatch.setattr(proposal, "GROWTH", 10)
    plants = deep_queued
    plants.work()
    plants.set(increment_size=1000)
    for species in range(4):
        plants.verify(species, range(200, 200 + 30))
    # Half of these have the wrong label, which neither network can get right.
    for number in range(300, 340):
        plants.verify(number % 2, [number], label=synthetic.label(number // 2 % 2))
    assert "recent photos right" in train_now(plants.stores, "plants", {})["deep"]["reason"]
    (result,) = plants.work()
    assert ("the teacher only" in result["reasons"][0], "next" in result) == (True, False)


def test_the_finish_is_estimated_from_the_pace_so_far():
    start = datetime(2025, 1, 1, tzinfo=UTC)
    assert estimated_finish(start, start + timedelta(minutes=10), done=100, left=300) == start + timedelta(minutes=40)
    assert estimated_finish(start, start, done=0, left=300) is None
