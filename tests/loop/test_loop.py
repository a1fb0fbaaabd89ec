"""The whole loop, with the gateway and the worker as the processes that an operator starts."""

import os
import signal
import subprocess

import pytest

from ratoon.stores import Stores
from ratoon_cli.commands.demo import play
from ratoon_edge.device import Device
from ratoon_sim import synthetic
from tests.harness import Plants, as_words, eventually, ratoon, ratoon_json
from tests.servers import children


def assert_the_loop_closed(report, releases):
    assert [one["trigger"] for one in report["releases"]] == ["manual"] + ["increment"] * (releases - 1)
    assert report["releases"][-1]["top1"] > 0.9
    assert report["stored"] == report["captured"] == 180
    assert report["devices_current"] == report["devices"]


def test_the_demo(tiny, tmp_path):
    report = ratoon_json("demo", "--devices", 3, *(f"--set={word}" for word in as_words(tiny)))
    assert_the_loop_closed(report, releases=5)
    assert report["synthetic"]
    assert not (tmp_path / "home").exists()


def test_the_loop_on_postgresql_redis_and_s3(postgres_url, redis_url, s3_url, monkeypatch, tiny, start, tmp_path):
    for name, url in (("DATABASE", postgres_url), ("BROKER", redis_url), ("S3", s3_url)):
        monkeypatch.setenv(f"RATOON_{name}_URL", url)
    _, url = start("gateway", "--port", "0")
    # With no sweep, only a message through Redis can start a run.
    start("worker", "--no-sweep")
    with Stores() as stores:
        report = play(stores, url, "demo", None, as_words(tiny), devices=3, updates=2, seed=1)
    assert_the_loop_closed(report, releases=3)
    assert [path.name for path in (tmp_path / "home").iterdir()] == ["keys"]


def test_an_empty_project_reaches_its_first_release_through_uploads_and_one_curator(stores, tiny, start, tmp_path):
    _, url = start("serve", "--port", "0")
    plants = Plants(stores, url).create(**tiny, increment_size=30)
    device = Device(tmp_path / "device", plants.url, enrolment_key=plants.token("enrol"))
    for number in range(60):
        device.capture(synthetic.draw(number % 3, number), label=synthetic.label(number % 3))
    device.sync()

    manifest = plants.as_("device").get("manifest").json()
    assert (manifest["version"], manifest["artifact"], manifest["detail"]) == (0, None, "this project has no model yet")
    said = ratoon("status", "plants").stdout
    assert all(need in said for need in ("no model yet", "needs 2 classes", "60 more verified", "60 observations wait"))
    *most, last = plants.queue()
    for item in most:
        plants.review(item["id"])
    assert "1 more verified" in ratoon_json("status", "plants")["needs"][0]

    plants.review(last["id"])
    eventually(lambda: device.sync().updated)
    assert (device.version, device.identify(synthetic.draw(2, 900)).candidates[0].label) == (1, synthetic.label(2))


def test_serve_recovers_from_a_killed_run_and_a_killed_worker(released, start, monkeypatch):
    # So that the worker's only child is the run.
    released.set(triage=False)
    monkeypatch.setenv("RATOON_LEASE_SECONDS", "3")
    monkeypatch.setenv("RATOON_SWEEP_SECONDS", "0.5")
    server, _ = start("serve", "--port", "0")
    (worker,) = eventually(lambda: children(server.pid))
    released.verify(0, range(100, 120))
    os.kill(eventually(lambda: children(worker))[0], signal.SIGKILL)
    eventually(lambda: released.status().runs[0].error)
    os.kill(worker, signal.SIGKILL)
    eventually(lambda: released.status().version == 2)
    assert released.status().runs[0].attempts == 2


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_worker_ends_with_serve(start, stop):
    server, _ = start("serve", "--port", "0")
    (worker,) = eventually(lambda: children(server.pid))
    server.send_signal(stop)
    server.wait(60)
    state = ["ps", "-o", "stat=", "-p", str(worker)]
    assert eventually(lambda: subprocess.run(state, capture_output=True, text=True).stdout[:1] in ("", "Z"), 60)
