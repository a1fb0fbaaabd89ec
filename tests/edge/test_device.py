import hashlib
import random
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ratoon_edge import backoff
from ratoon_edge.device import Device
from ratoon_edge.errors import ModelError
from ratoon_sim import synthetic
from ratoon_sim.clock import SimulatedClock
from ratoon_sim.fleet import Fleet
from ratoon_sim.link import Profile
from ratoon_trainer.execution import train_now

DAY = timedelta(days=1)


class Meddler(httpx.BaseTransport):
    """Real HTTP, except where `answer(request, response)` returns something else."""

    def __init__(self, answer=lambda request, response: None, forward=True):
        self.answer, self.forward, self.requests = answer, forward, []
        self._wire = httpx.HTTPTransport(verify=False)

    def handle_request(self, request):
        self.requests.append(request)
        response = self._wire.handle_request(request) if self.forward else None
        return self.answer(request, response) or response

    def downloads(self):
        return [request for request in self.requests if "/artifacts/" in request.url.path]


@pytest.fixture
def clock():
    return SimulatedClock(datetime(2024, 1, 1, tzinfo=UTC))


@pytest.fixture
def start(tmp_path, clock):
    """Starts, or restarts, the one device."""
    keys = {}

    def start(project, transport=None):
        key = keys.setdefault(project.name, project.token("enrol"))
        return Device(tmp_path / "device", project.url, enrolment_key=key, transport=transport, clock=clock)

    return start


def test_a_device_enrols_once_and_keeps_its_outbox_over_a_restart(plants, start):
    start(plants).capture(synthetic.draw(0, 0), label="neem", latitude=21.03, longitude=105.85)
    assert start(plants).sync().uploaded == 1
    assert start(plants).sync().uploaded == 0
    (item,) = plants.queue()
    assert (item["label"], item["latitude"], item["captured_at"]) == ("neem", 21.03, "2024-01-01T00:00:00+00:00")
    listed = plants.as_("admin").get("tokens").json()["items"]
    assert [token["role"] for token in listed].count("device") == 1


def test_without_a_release_there_is_no_model(plants, start):
    device = start(plants)
    assert device.sync().errors == []
    with pytest.raises(ModelError, match="no model is installed"):
        device.identify(synthetic.draw(0, 0))


def test_a_lost_reply_does_not_store_twice(plants, start, clock):
    def lose_reply(request, response):
        if request.url.path.endswith("/observations"):
            raise httpx.ReadTimeout("lost")

    device = start(plants, Meddler(lose_reply))
    device.capture(synthetic.draw(0, 0))
    assert device.sync().uploaded == 0
    assert len(plants.queue()) == 1
    assert start(plants).sync().uploaded == 1
    assert len(plants.queue()) == 1


def test_what_is_refused_for_good_is_kept_aside_and_the_rest_goes_on(plants, start):
    device = start(plants)
    broken = device.capture(b"not a photo")
    misplaced = device.capture(synthetic.draw(0, 0), latitude=105.0, longitude=21.0)
    device.capture(synthetic.draw(0, 1))
    report = device.sync()
    assert (report.uploaded, report.set_aside) == (1, 2)
    assert "not an image" in device.outbox.refused()[broken]
    assert device.outbox.get(broken).photo == b"not a photo"
    device.outbox.requeue(misplaced, latitude="21", longitude="105")
    assert device.sync().uploaded == 1


@pytest.mark.parametrize("status", [200, 302, 400, 401, 403, 404, 408, 413, 429, 500, 503])
def test_what_a_proxy_or_a_sign_in_page_answers_is_never_for_good(plants, start, status):
    start(plants).sync()
    device = start(plants, Meddler(lambda *_: httpx.Response(status, html="<p>Sign in to Wi-Fi"), forward=False))
    key = device.capture(synthetic.draw(0, 0))
    assert len(device.sync().errors) == 2
    assert device.outbox.waiting() == [key]
    assert start(plants).sync().uploaded == 1


@pytest.mark.parametrize("status", [401, 403, 408, 429, 500, 503])
def test_these_problems_are_never_for_good(plants, start, status):
    start(plants).sync()
    problem = httpx.Response(status, json={"detail": "no"}, headers={"Content-Type": "application/problem+json"})
    device = start(plants, Meddler(lambda *_: problem, forward=False))
    key = device.capture(synthetic.draw(0, 0))
    assert device.sync().errors[0] == f"{status}: no"
    assert device.outbox.waiting() == [key]


def test_a_revoked_device_stays_out_until_its_app_has_a_new_key(plants, start, clock, tmp_path):
    start(plants).sync()
    admin = plants.as_("admin")
    (token,) = (one for one in admin.get("tokens").json()["items"] if one["role"] == "device")
    admin.delete(f"tokens/{token['id']}")
    updated = Device(tmp_path / "device", plants.url, enrolment_key=plants.token("enrol"), clock=clock)
    for device, errors in ((start(plants), 2), (updated, 0)):
        device.sync()
        clock.advance(DAY)
        assert len(device.sync().errors) == errors


def test_one_photo_that_always_fails_does_not_block_the_others(plants, start, clock):
    def choke(request, response):
        return httpx.Response(500) if b"poison" in request.read() else None

    device = start(plants, Meddler(choke))
    poison = device.capture(synthetic.draw(0, 0), label="poison")
    device.capture(synthetic.draw(0, 1))
    device.sync()
    clock.advance(DAY)
    device.sync()
    assert device.outbox.waiting() == [poison]


def test_retries_wait_for_retry_after_but_not_for_a_clock_set_back(plants, start, clock):
    wire = Meddler(lambda *_: httpx.Response(429, headers={"Retry-After": "600"}), forward=False)
    device = start(plants, wire)
    for step, tried in ((0, True), (590, False), (30, True), (-(10**8), True)):
        clock.advance(timedelta(seconds=step))
        assert bool(device.sync().errors) == tried


@given(st.integers(1, 10_000), st.integers())
def test_delays_grow_to_a_cap_and_are_jittered(failures, seed):
    ceiling = min(3600, 5 * 2 ** (failures - 1))
    first, second = (backoff.delay(failures, random.Random(f"{seed}/{n}")) for n in (1, 2))
    assert ceiling / 2 <= first <= ceiling
    assert first != second


def test_a_device_installs_a_release_and_identifies_offline(released, start):
    assert start(released).sync().updated
    offline = start(released, Meddler(forward=False))
    candidates = offline.identify(synthetic.draw(2, 900)).candidates
    assert offline.version == 1
    assert candidates[0].label == synthetic.label(2)
    assert [one.score for one in candidates] == sorted((one.score for one in candidates), reverse=True)


def test_an_unchanged_manifest_is_a_304_and_no_download(released, start):
    statuses = []
    wire = Meddler(lambda request, response: statuses.append(response.status_code))
    device = start(released, wire)
    device.sync()
    assert not device.sync().updated
    assert (statuses[-1], len(wire.downloads())) == (304, 1)
    assert released.status().fleet == {1: 1}


def test_a_download_resumes_after_a_restart(released, start):
    def cut(request, response):
        if "/artifacts/" in request.url.path:
            return httpx.Response(200, content=response.read()[:1000])

    assert not start(released, Meddler(cut)).sync().updated
    wire = Meddler()
    assert start(released, wire).sync().updated
    assert [request.headers["Range"] for request in wire.downloads()] == ["bytes=1000-"]


def test_a_corrupt_download_leaves_the_old_model(released, start, clock):
    def corrupt(request, response):
        if "/artifacts/" in request.url.path:
            return httpx.Response(200, content=response.read()[:-1] + b"?")

    start(released).sync()
    released.verify(0, range(100, 105))
    train_now(released.stores, "plants", {})
    device = start(released, Meddler(corrupt))
    assert "checksum" in device.sync().errors[0]
    assert (device.version, device.identify(synthetic.draw(1, 900)).candidates[0].label) == (1, synthetic.label(1))
    assert start(released).sync().updated


def test_a_model_that_does_not_run_is_fetched_once_and_never_installed(released, start, clock):
    junk = b"not a model"
    offer = {"version": 2, "artifact": {"url": "artifacts/x", "sha256": hashlib.sha256(junk).hexdigest(), "size": 11}}

    def offer_junk(request, response):
        return (
            httpx.Response(200, content=junk) if "/artifacts/" in request.url.path else httpx.Response(200, json=offer)
        )

    start(released).sync()
    wire = Meddler(offer_junk, forward=False)
    device = start(released, wire)
    for _ in range(3):
        device.sync()
        clock.advance(DAY)
    assert (device.version, len(wire.downloads())) == (1, 1)


def test_a_damaged_model_file_falls_back_to_the_one_before(released, start, tmp_path):
    start(released).sync()
    released.verify(0, range(100, 105))
    train_now(released.stores, "plants", {})
    start(released).sync()
    (newest,) = (tmp_path / "device/models").glob("*-v2-*")
    newest.write_bytes(newest.read_bytes()[:500])
    device = start(released)
    assert device.version == 1
    device.sync()
    assert device.version == 2


def test_a_fleet_on_terrible_links_loses_nothing_and_repeats_under_its_seed(released, tmp_path):
    def simulate(folder):
        terrible = Profile(drop=0.4, lost_reply=0.3)
        fleet = Fleet(tmp_path / folder, released.url, released.token("enrol"), size=3, seed=1, profile=terrible)
        for number in range(30):
            fleet.capture(synthetic.draw(0, 100 + number), "a", ["a", "b"])
        for _ in range(200):
            fleet.tick(timedelta(hours=3))
            if not fleet.waiting() and fleet.on_version(1) == 3:
                return fleet.faults()
        pytest.fail("the fleet never settled")

    faults = simulate("first")
    assert min(faults[kind] for kind in ("offline", "dropped", "lost reply")) > 0
    assert len(released.queue()) == 30
    assert simulate("second") == faults
