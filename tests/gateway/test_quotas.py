from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ratoon.settings import Settings
from ratoon.tables import Role, Token
from ratoon_edge.device import Device
from ratoon_sim import synthetic
from ratoon_sim.clock import SimulatedClock
from tests.devices import issued
from tests.harness import encode, lay_out


@pytest.fixture
def clock(plants):
    plants.stores.clock = SimulatedClock(datetime.now(UTC).replace(hour=22, minute=0, second=0, microsecond=0))
    return plants.stores.clock


def padded(number, size):
    return encode(Image.new("RGB", (1, 1))).ljust(size, bytes([number]))


def statuses(phone, numbers):
    return [phone.send(synthetic.draw(0, number)).status_code for number in numbers]


def test_twelve_padded_photos_do_not_all_get_stored_by_default(plants, clock):
    phone = issued(plants, "enrol").enrol()
    answers = [phone.send(padded(number, 25_000_000)) for number in range(12)]
    assert [answer.status_code for answer in answers] == [201] * 10 + [429] * 2
    assert sum(path.stat().st_size for path in plants.stored_objects()) == 250_000_000
    assert answers[-1].headers["Retry-After"] == "7200"
    assert "daily quota of one contributor" in answers[-1].json()["detail"]


def test_a_repeat_costs_nothing_and_is_answered_when_the_quota_is_full(either_database, plants, clock):
    plants.set(contributor_daily_photos=2)
    plants.upload(synthetic.draw(0, 9), who=1)
    phone = issued(plants, "device")
    assert statuses(phone, [0, 0, 9, 1, 2, 1]) == [201, 200, 200, 201, 429, 200]
    assert phone.send(synthetic.draw(0, 0), id="another").status_code == 200
    clock.advance(timedelta(hours=2))
    assert statuses(phone, [2, 3, 4]) == [201, 201, 429]


def test_a_refused_upload_costs_nothing(plants, clock):
    plants.set(contributor_daily_photos=1)
    phone = issued(plants, "device")
    assert phone.send(b"no photo").status_code == 422
    assert statuses(phone, [0, 1]) == [201, 429]


def test_uploads_side_by_side_cannot_outrun_the_quota(either_database, plants, clock):
    plants.set(contributor_daily_photos=3)
    phone, photos = issued(plants, "device"), [synthetic.draw(0, number) for number in range(20)]
    with ThreadPoolExecutor(20) as threads:
        answers = [answer.status_code for answer in threads.map(phone.send, photos)]
    assert set(answers) == {201, 429}
    answers += statuses(phone, range(20, 23))
    assert answers.count(201) == len(plants.stored_objects()) == 3


def test_pairing_and_enrolling_again_give_no_fresh_quota(plants, clock):
    plants.set(contributor_daily_photos=3)
    phone = issued(plants, "enrol").enrol()
    tablet = phone.pair()
    assert statuses(phone, [0]) + statuses(tablet, [1]) == [201, 201]
    tablet.revoke()
    stolen = issued(plants, "enrol").enrol(tablet.token)
    assert statuses(stolen, [2, 3]) == [201, 429]
    assert statuses(phone, [4, 5]) == [201, 429], "the stolen device took nothing from its owner"


def test_a_keys_quota_stops_many_enrolments_but_no_one_contributor_can_use_it_up(plants, clock):
    plants.set(key_daily_photos=4)
    key = issued(plants, "enrol")
    assert statuses(key.enrol(), range(3)) == [201, 201, 429]
    assert statuses(key.enrol().pair(), [10]) + statuses(key.enrol(), [11]) == [201, 201]
    assert "one enrolment key" in key.enrol().send(synthetic.draw(0, 12)).json()["detail"]
    assert statuses(issued(plants, "enrol").enrol(), [12]) == [201]


def test_strangers_cannot_shut_out_a_contributor_whose_labels_were_upheld(plants, clock):
    key = issued(plants, "enrol")
    proven = key.enrol()
    for number in range(3):
        plants.review(proven.send(synthetic.draw(1, number), label="neem").json()["id"])
    clock.advance(timedelta(days=1))
    plants.set(key_daily_photos=2)
    assert [status for number in range(3) for status in statuses(key.enrol(), [number])] == [201, 201, 429]
    assert statuses(proven, [3, 4]) == [201, 429]


def test_a_photo_larger_than_the_quota_does_not_wait_for_ever(plants, clock):
    plants.set(contributor_daily_mb=0.0001)
    assert statuses(issued(plants, "device"), [0, 1]) == [201, 429]


def test_imports_and_admins_are_not_limited(plants, clock, tmp_path):
    plants.set(contributor_daily_photos=1)
    folder = lay_out(tmp_path / "photos", {f"neem/{number}.jpg": number for number in range(3)})
    assert plants.import_folder(folder, unverified=True).imported == 3
    assert statuses(issued(plants, "admin"), [3, 4]) == [201, 201]


def test_a_device_keeps_its_photos_and_sends_them_the_next_day(plants, clock, tmp_path):
    plants.set(contributor_daily_photos=2)
    with Device(tmp_path / "device", plants.url, enrolment_key=plants.token("enrol"), clock=clock) as device:
        for number in range(3):
            device.capture(synthetic.draw(0, number))
        report = device.sync()
        assert (report.uploaded, report.set_aside, len(device.outbox.waiting())) == (2, 0, 1)
        clock.advance(timedelta(hours=2))
        assert device.sync().uploaded == 1


@given(st.integers(1, 50), st.integers(2, 50), st.lists(st.integers(1, 500_000), max_size=60))
def test_one_contributor_leaves_half_of_a_keys_quota(own_photos, key_photos, sizes):
    from ratoon import quotas

    settings = Settings(contributor_daily_photos=own_photos, key_daily_photos=key_photos, key_daily_mb=1)
    own, shared = quotas.of_token(Token(role=Role.DEVICE, contributor_id=1, enrolled_by=1), settings)
    used = quotas.Amount()
    for size in sizes:
        if own.has_room(used, size):
            used += quotas.Amount(1, size)
    assert used.photos <= min(own_photos, shared.limit.photos / 2)
    assert used.size <= shared.limit.size / 2
