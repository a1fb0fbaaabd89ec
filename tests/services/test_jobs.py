from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from ratoon import jobs, projects
from ratoon_edge.clock import system_clock
from ratoon_sim.clock import SimulatedClock
from tests.harness import Plants


@pytest.fixture
def queue(either_database, stores):
    stores.clock = SimulatedClock(system_clock())
    for name in ("plants", "other"):
        Plants(stores, name=name).create()

    def queue(name="plants", trigger="increment", **settings):
        with stores.database.write() as session:
            return jobs.queue_run(session, projects.find(session, name), stores.clock(), trigger, settings).id

    return queue


def test_racing_workers_take_one_job_for_each_project(queue, stores):
    first, _, other = queue(), queue(), queue("other")
    with ThreadPoolExecutor(8) as threads:
        claims = [claim for claim in threads.map(jobs.claim_next, [stores] * 8) if claim]
    assert sorted(claim.job_id for claim in claims) == [first, other]


def test_a_deep_run_does_not_hold_up_a_refit(queue, stores):
    deep, _, refit = queue(strategy="deep"), queue(strategy="deep"), queue()
    assert [claim and claim.job_id for claim in (jobs.claim_next(stores) for _ in range(3))] == [deep, refit, None]


def test_a_renewed_lease_holds_and_an_ended_one_is_fenced(queue, stores):
    queue()
    stalled = jobs.claim_next(stores)
    for _ in range(3):
        stores.clock.advance(timedelta(seconds=50))
        jobs.renew(stores, stalled, None)
        assert jobs.claim_next(stores) is None
    stores.clock.advance(timedelta(seconds=61))
    assert jobs.claim_next(stores) == jobs.Claim(stalled.job_id, 2)
    with pytest.raises(jobs.LeaseLost):
        jobs.renew(stores, stalled, None)


def test_a_failed_job_backs_off_and_shows_its_cause(queue, stores):
    job = queue()
    jobs.fail(stores, jobs.claim_next(stores), "the disk is full")
    assert jobs.claim_next(stores) is None
    assert Plants(stores).status().warnings == [f"run {job} failed: the disk is full"]
    stores.clock.advance(timedelta(seconds=5))
    assert jobs.claim_next(stores).job_id == job


def test_a_failed_job_that_somebody_asked_for_is_not_repeated(queue, stores):
    queue(trigger="manual")
    jobs.fail(stores, jobs.claim_next(stores), "interrupted")
    stores.clock.advance(timedelta(days=1))
    assert jobs.claim_next(stores) is None


def test_a_job_that_keeps_killing_its_worker_backs_off_and_lets_the_next_through(queue, stores):
    first, second, taken = queue(), queue(), []
    for _ in range(4):
        taken.append(jobs.claim_next(stores).job_id)
        stores.clock.advance(timedelta(seconds=61))
    assert taken == [first, first, first, second]


def test_runs_do_not_pile_up_behind_one_that_fails_and_it_stays_in_view(queue, stores):
    job = queue()
    jobs.fail(stores, jobs.claim_next(stores), "no such backbone")
    assert queue() == job
    for _ in range(50):
        queue(trigger="manual")
        jobs.fail(stores, jobs.claim_next(stores), "another cause")
    assert f"run {job} failed: no such backbone" in Plants(stores).status().warnings
