import random
from datetime import datetime, timedelta

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ratoon.survey import LabelledFile
from ratoon_edge import backoff
from ratoon_edge.clock import system_clock
from ratoon_edge.device import Device
from ratoon_edge.errors import ModelError, OutboxFull, PhotoError
from ratoon_edge.policy import Conditions, Policy
from ratoon_sim import synthetic
from ratoon_sim.fleet import Fleet
from ratoon_sim.link import Profile
from tests.harness import Meddler, encode, lay_out, picture

DAY = timedelta(days=1)


def test_a_device_enrols_once_and_keeps_its_outbox_over_a_restart(plants, start, clock):
    start(plants).capture(synthetic.draw(0, 0), label="neem", latitude=21.03, longitude=105.85)
    assert start(plants).sync().uploaded == 1
    assert start(plants).sync().uploaded == 0
    (item,) = plants.queue()
    assert (item["label"], item["latitude"], item["captured_at"]) == ("neem", 21.03, clock().isoformat())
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
    with pytest.raises(PhotoError, match="not an image"):
        device.capture(b"not a photo")
    misplaced = device.capture(synthetic.draw(0, 0), latitude=105.0, longitude=21.0)
    device.capture(synthetic.draw(0, 1))
    report = device.sync()
    assert (report.uploaded, report.set_aside) == (1, 1)
    assert "latitude 105.0 is outside" in device.outbox.refused()[misplaced]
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
    for device, errors in ((start(plants), 1), (updated, 0)):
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


def test_a_full_outbox_refuses_new_photos_and_drops_none(plants, start):
    device = start(plants, policy=Policy(outbox_bytes=len(synthetic.draw(0, 0)) * 3))
    with pytest.raises(OutboxFull):
        for number in range(10):
            device.capture(synthetic.draw(0, number))
    assert device.sync().uploaded == number > 1
    device.capture(synthetic.draw(0, 99))


def test_a_large_photo_is_shrunk_and_keeps_its_place_and_time(plants, start):
    exif = Image.Exif()
    exif[0x0112] = 6
    exif.get_ifd(0x8825).update({1: "S", 2: (21.0, 30.0, 0.0), 3: "E", 4: (105.0, 45.0, 36.0)})
    exif.get_ifd(0x8769).update({0x9003: "2024:05:01 07:30:00", 0x9011: "+07:00"})
    large = encode(Image.effect_noise((400, 300), 40).resize((4000, 3000)).convert("RGB"), exif=exif, quality=95)
    device = start(plants)
    device.capture(large)
    device.sync()
    (item,) = plants.queue()
    sent = plants.stores.photos("plants").get(item["sha256"])
    assert (picture(sent).size, len(sent) < len(large) / 3) == ((1200, 1600), True)
    assert (item["latitude"], item["longitude"], item["captured_at"]) == (-21.5, 105.76, "2024-05-01T07:30:00+07:00")


def test_photos_wait_for_wifi_but_not_for_ever(plants, start, clock):
    device = start(plants, conditions=lambda: Conditions(metered=True))
    device.capture(synthetic.draw(0, 0))
    assert device.sync().uploaded == 0
    clock.advance(3 * DAY)
    assert device.sync().uploaded == 1


@pytest.mark.parametrize(("charging", "uploaded"), [(False, 0), (True, 1)])
def test_a_low_battery_is_spared(plants, start, charging, uploaded):
    wire = Meddler()
    device = start(plants, wire, conditions=lambda: Conditions(battery=0.1, charging=charging))
    device.capture(synthetic.draw(0, 0))
    assert (device.sync().uploaded, bool(wire.requests)) == (uploaded, charging)


@pytest.mark.parametrize("years", [-50, -3, 3, 30])
def test_with_a_clock_that_is_years_wrong_it_still_identifies_uploads_and_updates(released, start, clock, years):
    clock.advance(years * 365 * DAY)
    device = start(released)
    device.capture(synthetic.draw(0, 500))
    report = device.sync()
    assert (report.errors, report.uploaded, device.version) == ([], 1, 1)
    assert abs(datetime.fromisoformat(released.queue()[0]["captured_at"]) - system_clock()) < DAY
    clock.advance(-years * 365 * DAY)
    released.release()
    assert device.sync().updated
    assert device.identify(synthetic.draw(2, 900)).candidates[0].label == synthetic.label(2)


def test_a_time_from_a_wrong_clock_that_was_since_set_right_is_left_out(plants, start, clock):
    device = start(plants)
    device.capture(synthetic.draw(0, 0), captured_at=clock() + 900 * DAY)
    assert device.sync().uploaded == 1
    assert plants.queue()[0]["captured_at"] is None


def test_a_fleet_on_terrible_links_loses_nothing_and_repeats_under_its_seed(released, tmp_path):
    def simulate(folder):
        terrible = Profile(drop=0.4, lost_reply=0.3)
        fleet = Fleet(tmp_path / folder, released.url, released.token("enrol"), size=3, seed=1, profiles=[terrible])
        for path in sorted(lay_out(tmp_path / "photos", {f"{n}.jpg": 100 + n for n in range(30)}).iterdir()):
            fleet.capture(LabelledFile(path, "a"), ["a", "b"])
        for _ in range(200):
            fleet.tick(timedelta(hours=3))
            if not fleet.waiting() and fleet.on_version(1) == 3:
                return fleet.faults()
        pytest.fail("the fleet never settled")

    faults = simulate("first")
    assert min(faults[kind] for kind in ("offline", "dropped", "lost reply")) > 0
    assert len(released.queue()) == 30
    assert simulate("second") == faults
