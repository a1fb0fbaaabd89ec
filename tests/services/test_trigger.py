import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from ratoon import jobs
from ratoon.sweep import sweep
from ratoon_edge.clock import system_clock
from ratoon_gateway.server import serving
from ratoon_sim import synthetic
from ratoon_sim.clock import SimulatedClock
from tests.harness import Plants


def started_by(plants):
    return [run.request["increment"] for run in reversed(plants.status().runs)]


def test_every_kth_increment_starts_exactly_one_run_however_many_verify_at_once(either_database, plants):
    plants.set(k=3, increment_size=4)
    ids = [plants.upload(synthetic.draw(0, number), label="neem").json()["id"] for number in range(62)]
    for who in range(12):
        plants.as_("curator", who)
    with ThreadPoolExecutor(12) as threads:
        twice = [id for id in ids for _ in range(2)]
        replies = list(threads.map(lambda n: plants.review(twice[n], who=n % 12), range(len(twice))))
    assert {reply.status_code for reply in replies} == {201}
    assert started_by(plants) == [3, 6, 9, 12, 15]
    assert plants.status().increments.model_dump() == {"sealed": 15, "unsealed": 2, "until_next_run": 10}


def test_a_part_filled_increment_is_sealed_after_a_fortnight(plants):
    plants.stores.clock = clock = SimulatedClock(system_clock())
    plants.set(k=1, triage=False)
    wakes = []
    plants.verify(0, range(3))
    for days, runs in ((13.9, []), (0.2, [1]), (100, [1])):
        clock.advance(timedelta(days=days))
        sweep(plants.stores, wakes.append)
        assert started_by(plants) == runs
    # No worker took the job, so each sweep since has announced it again.
    assert wakes.count("release") == 2


def test_rejections_fill_no_increment_but_corrections_do(plants):
    plants.set(k=1, increment_size=2)
    ids = plants.verify(0, range(2))
    plants.review(plants.upload(synthetic.draw(0, 9)).json()["id"], "reject")
    assert plants.status().increments.unsealed == 0
    plants.review(ids[0], label="mint")
    plants.review(ids[1], "reject")
    assert started_by(plants) == [1, 2]


def test_an_import_is_one_increment(plants, photo_folder):
    plants.set(k=1, increment_size=10)
    plants.import_folder(photo_folder)
    assert started_by(plants) == [1]


def test_an_import_alone_leads_to_a_first_run_unless_somebody_asks_first(plants, photo_folder):
    plants.import_folder(photo_folder)
    assert [run.trigger for run in plants.status().runs] == ["import"]
    assert jobs.claim_next(plants.stores) is None
    plants.as_("admin").post("runs")
    assert [run.trigger for run in plants.status().runs] == ["manual"]


def test_lowering_k_starts_the_run_that_is_then_due(plants):
    plants.set(k=5, increment_size=1)
    plants.verify(0, range(3))
    plants.set(k=2)
    assert started_by(plants) == [3]


def test_reviews_go_on_while_the_broker_is_down(stores):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        stores.config.broker_url = f"redis://127.0.0.1:{unused.getsockname()[1]}/0"
        with serving(stores) as url:
            plants = Plants(stores, url).create(k=1, increment_size=1)
            plants.verify(0, range(2))
    assert started_by(plants) == [1, 2]
