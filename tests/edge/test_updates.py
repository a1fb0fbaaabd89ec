import json
import subprocess
import sys
from datetime import timedelta

import httpx
import pytest
from sqlalchemy import update

from ratoon import jobs
from ratoon.tables import Token
from ratoon_edge.policy import Conditions, Policy
from ratoon_sim import synthetic
from ratoon_trainer.execution import execute
from tests.harness import Meddler, Miscalculating

DAY = timedelta(days=1)


def installed(tmp_path):
    return max((tmp_path / "device/models").glob("*.tflite")).read_bytes()


def cellular():
    return Conditions(metered=True)


def test_a_device_installs_a_release_and_identifies_offline(released, start):
    assert start(released).sync().updated
    candidates = start(released, Meddler(forward=False)).identify(synthetic.draw(2, 900)).candidates
    assert candidates[0].label == synthetic.label(2)
    assert [one.score for one in candidates] == sorted((one.score for one in candidates), reverse=True)


def test_an_unchanged_manifest_is_a_304_and_the_running_version_is_reported(released, start):
    statuses = []
    wire = Meddler(lambda request, response: statuses.append(response.status_code))
    device = start(released, wire)
    device.sync()
    assert released.status().fleet == {1: 1}
    assert not device.sync().updated
    assert (statuses[-1], len(wire.downloads())) == (304, 1)


@pytest.mark.parametrize(("behind", "is_known", "patches"), [(1, False, 1), (3, False, 1), (5, False, 3), (5, True, 1)])
def test_a_device_patches_its_way_to_the_very_bytes_that_the_gate_scored(
    released, start, tmp_path, behind, is_known, patches
):
    start(released).sync()
    if not is_known:
        # A version that devices are known to run gets a patch of its own.
        with released.stores.database.write() as session:
            session.execute(update(Token).values(seen_at=None))
    for _ in range(behind):
        released.release()
    wire = Meddler()
    assert start(released, wire).sync().updated
    assert (len(wire.downloads("patches")), wire.downloads()) == (patches, [])
    assert installed(tmp_path) == released.artifact()


@pytest.mark.parametrize("bad", [httpx.Response(404), httpx.Response(200, content=bytes(10**6))])
def test_a_bad_patch_falls_back_to_the_whole_file(released, start, tmp_path, bad):
    start(released).sync()
    released.release()
    assert start(released, Meddler(lambda request, _: bad if "/patches/" in request.url.path else None)).sync().updated
    assert installed(tmp_path) == released.artifact()


def test_a_device_waits_for_patches_that_are_on_their_way_but_not_for_ever(released, start, clock):
    released.stores.clock = clock
    device = start(released)
    device.sync()
    released.verify(0, range(100, 120))
    execute(released.stores, jobs.claim_next(released.stores))
    assert not device.sync().updated
    assert start(released, name="new").sync().updated
    clock.advance(timedelta(hours=2))
    assert device.sync().updated


def test_a_download_resumes_after_a_restart(released, start):
    def cut(request, response):
        if "/artifacts/" in request.url.path:
            return httpx.Response(200, content=response.read()[:1000])

    assert not start(released, Meddler(cut)).sync().updated
    wire = Meddler()
    assert start(released, wire).sync().updated
    assert [request.headers["Range"] for request in wire.downloads()] == ["bytes=1000-"]


def test_a_corrupt_download_leaves_the_old_model(released, start):
    def corrupt(request, response):
        if request.url.path.endswith((".tflite", ".bsdiff")):
            return httpx.Response(200, content=response.read()[:-1] + b"?")

    start(released).sync()
    released.release()
    device = start(released, Meddler(corrupt))
    assert "checksum" in device.sync().errors[0]
    assert (device.version, device.identify(synthetic.draw(1, 900)).candidates[0].label) == (1, synthetic.label(1))
    assert start(released).sync().updated


def test_a_model_that_fails_its_self_test_is_fetched_once_and_never_installed(released, start, clock):
    start(released).sync()
    released.release()
    wire = Meddler()
    for _ in range(3):
        device = start(released, wire, load=Miscalculating)
        device.sync()
    assert (device.version, len(wire.downloads("patches"))) == (1, 1)
    assert released.as_("admin").get("rollout").json()["failures"] == {
        "the self-test gave other scores than on the server": 1
    }


def test_on_cellular_a_patch_fits_the_budget_and_a_whole_file_is_saved_up_for(released, start, clock, artifact):
    released.stores.clock = clock
    options = {"conditions": cellular, "policy": Policy(cellular_budget=len(artifact) // 3)}
    assert start(released, **options).sync().updated, "a first model is worth any cost"
    released.release()
    assert start(released, **options).sync().updated
    released.release()
    no_patches = Meddler(lambda request, _: httpx.Response(404) if "/patches/" in request.url.path else None)
    for months, updated in ((0, False), (1, False), (2, True)):
        clock.advance(30 * months * DAY)
        released.sweep()
        report = start(released, no_patches, **options).sync()
        assert (report.errors, report.updated) == ([], updated)


def test_a_file_larger_than_all_savings_goes_once_they_are_full():
    policy = Policy()
    assert [policy.may_download(20_000_000, policy.saved_up(0, days * DAY)) for days in (170, 190)] == [False, True]
    assert not Policy(cellular_budget=0).may_download(1, 0)


def test_the_library_reports_its_speed_without_torch(artifact, tmp_path):
    (tmp_path / "model.tflite").write_bytes(artifact)
    code = "from ratoon_edge.measure import main; import sys; main(); assert 'torch' not in sys.modules"
    done = subprocess.run([sys.executable, "-c", code, tmp_path / "model.tflite"], capture_output=True, check=True)
    figures = json.loads(done.stdout)
    assert figures.keys() == {"cold_start_s", "latency_ms", "peak_memory_mb"}
    assert min(figures.values()) > 0
