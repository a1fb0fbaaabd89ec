"""After an erasure, the stores' own files are searched for what was erased."""

import random
import struct
import subprocess
from datetime import timedelta
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import select

from ratoon.tables import FingerprintBand
from ratoon_edge.clock import system_clock
from ratoon_edge.device import Device
from ratoon_edge.errors import SyncError
from ratoon_sim import synthetic
from ratoon_sim.clock import SimulatedClock
from tests.devices import issued
from tests.harness import Plants

ERASE = {"erase": True}


def said(number):
    """What a phone says of its photo, with an id of the device library's kind."""
    return {
        "id": f"00000001-17777{number:05d}-abc",
        "latitude": 21.0123456789 + number / 997,
        "longitude": 105.9876543211 + number / 991,
        "captured_at": f"2026-03-04T09:30:00.{number + 1:06d}+07:00",
        "group": f"behind the temple {number:04d}",
    }


def marks(number):
    fields = said(number)
    texts = [str(value).encode() for value in fields.values()]
    return texts + [struct.pack(f"{order}d", fields[name]) for name in ("latitude", "longitude") for order in "<>"]


def database_bytes(plants):
    """SQLite's file and log; or every file of the PostgreSQL database, once it has been written out."""
    config = plants.stores.config
    if config.database().get_backend_name() == "sqlite":
        # In another process, since closing a file would drop the locks that SQLite holds on it in this one.
        return subprocess.run(["cat", *config.home.glob("ratoon.sqlite*")], capture_output=True, check=True).stdout
    with psycopg.connect(config.database().set(drivername="postgresql").render_as_string(False)) as connection:
        connection.execute("CHECKPOINT")
        query = "SELECT current_setting('data_directory'), oid FROM pg_database WHERE datname = current_database()"
        folder, oid = connection.execute(query).fetchone()
    return b"".join(path.read_bytes() for path in (Path(folder) / "base" / str(oid)).iterdir())


def remnants(plants, wanted):
    content = database_bytes(plants)
    return [mark for mark in wanted if mark in content]


def test_nothing_of_place_time_or_fingerprint_stays_in_the_databases_files(either_database, plants):
    phone, other = issued(plants, "device"), issued(plants, "device")
    ids = [phone.send(synthetic.draw(number % 4, number), **said(number)).json()["id"] for number in range(60)]
    chosen = random.Random(0).sample(range(60), 10)
    other.send(synthetic.draw(chosen[0] % 4, chosen[0]), **said(100))
    for id in ids[::2]:
        plants.review(id, label="neem")
    before = plants.observations()
    wanted = [mark for number in [*chosen, 100] for mark in marks(number)]
    wanted += [before[number].fingerprint for number in chosen]
    assert len(remnants(plants, wanted)) >= 6 * len(chosen)

    for number in chosen:
        phone.http.delete(f"observations/{ids[number]}", params=ERASE).raise_for_status()
    plants.set(triage=False)
    plants.work()
    assert remnants(plants, wanted) == []
    with plants.stores.database.read() as session:
        indexed = set(session.scalars(select(FingerprintBand.observation_id)))
    assert indexed == {row.id for number, row in enumerate(before) if number not in chosen}
    erased = plants.as_("admin").get(f"observations/{ids[chosen[0]]}").json()
    assert erased["received_at"].endswith("T00:00:00Z")

    for sender, number in ((phone, chosen[0]), (other, 100), (issued(plants, "device"), 100)) * 2:
        assert sender.send(synthetic.draw(chosen[0] % 4, chosen[0]), **said(number)).status_code == 200
    assert remnants(plants, wanted) == []
    assert len(plants.stored_objects()) == 50


def test_whoever_sent_a_photo_second_can_erase_what_they_said_of_it(plants):
    first, second = issued(plants, "device"), issued(plants, "device")
    id = first.send(synthetic.draw(0, 0), **said(0)).json()["id"]
    alias = second.send(synthetic.draw(0, 0), **said(1)).json()["id"]
    assert second.http.delete(f"observations/{alias}", params=ERASE).json() == {"withdrawn": 0}
    plants.work()
    assert remnants(plants, marks(1)) == []
    assert first.http.get(f"observations/{id}").json()["latitude"] == said(0)["latitude"]


def test_a_long_read_only_puts_the_purge_off(either_database, plants):
    plants.stores.clock = SimulatedClock(system_clock())
    id = plants.upload(synthetic.draw(0, 0), **said(0)).json()["id"]
    with plants.stores.database.read() as backup:
        assert backup.scalars(select(FingerprintBand.band)).all()
        plants.as_("device").delete(f"observations/{id}", params=ERASE).raise_for_status()
        plants.work()
    assert plants.stored_objects() == []
    plants.stores.clock.advance(timedelta(minutes=5))
    plants.work()
    assert remnants(plants, marks(0)) == []


def test_a_large_database_is_purged_by_the_daily_clean_up(either_database, plants, monkeypatch):
    monkeypatch.setattr("ratoon.upkeep.purging.AT_ONCE", 0)
    plants.stores.clock = SimulatedClock(system_clock())
    plants.set(triage=False)
    for number in range(30):
        plants.upload(synthetic.draw(0, number), **said(number))
    plants.as_("device").delete("contributors/me/observations", params=ERASE).raise_for_status()
    plants.work()
    plants.stores.clock.advance(timedelta(days=1, minutes=1))
    plants.sweep()
    plants.work()
    assert remnants(plants, [mark for number in range(30) for mark in marks(number)]) == []


def test_an_erased_photo_shows_no_group_and_leaves_no_results_of_a_crashed_run(plants):
    ids = [plants.upload(synthetic.draw(number, 0), group="one bush").json()["id"] for number in range(2)]
    plants.stores.objects.put("plants/scratch/share-77", b"embeddings")
    plants.as_("device").delete(f"observations/{ids[0]}", params=ERASE)
    plants.work()
    assert plants.as_("curator").get(f"observations/{ids[0]}/case").json()["near_duplicates"] == []
    assert plants.stores.objects.keys("plants/scratch") == []


def test_a_device_that_enrols_again_can_erase_what_it_sent_and_gains_nothing_else(either_database, plants):
    owner = issued(plants, "enrol").enrol()
    lost = owner.pair()
    kept = owner.send(synthetic.draw(0, 0), label="neem").json()
    sent = [lost.send(synthetic.draw(0, number), label="neem", **said(number)).json() for number in (1, 2, 3)]
    plants.review(sent[0]["id"])
    lost.revoke()
    key = issued(plants, "enrol")
    again, stranger = key.enrol("ratoon_unknown", lost.token), key.enrol("ratoon_unknown")

    assert again.http.get("contributors/me").json().items() >= {"right": 0, "name": None}.items()
    assert again.http.get(f"observations/{sent[0]['id']}").status_code == 404
    assert again.http.delete(f"observations/{kept['id']}", params=ERASE).status_code == 404
    assert stranger.http.delete(f"observations/{sent[0]['id']}", params=ERASE).status_code == 404
    assert stranger.http.delete(f"contributors/me/uploads/{said(2)['id']}", params=ERASE).json() == {"withdrawn": 0}
    assert not lost.works()

    assert again.http.delete(f"observations/{sent[0]['id']}", params=ERASE).json() == {"withdrawn": 1}
    assert again.http.delete(f"contributors/me/uploads/{said(2)['id']}", params=ERASE).json() == {"withdrawn": 1}
    assert [row.erased for row in plants.observations()] == [False, True, True, False]
    again.http.delete("contributors/me/observations", params=ERASE).raise_for_status()
    plants.work()
    assert [path.name for path in plants.stored_objects()] == [kept["sha256"]]


def test_a_staff_token_or_another_projects_gives_no_right_to_erase(plants):
    curator = issued(plants, "curator")
    foreign = issued(Plants(plants.stores, plants.root, "other").create(), "device")
    for sender in (curator, foreign):
        sender.send(synthetic.draw(0, 0)).raise_for_status()
    curator.revoke()
    again = issued(plants, "enrol").enrol(curator.token, foreign.token)
    assert again.http.delete("contributors/me/observations", params=ERASE).json() == {"withdrawn": 0}


def test_the_library_erases_across_two_revocations(plants, tmp_path):
    ids = []
    for number in range(2):
        key = issued(plants, "enrol")
        with Device(tmp_path / "device", plants.url, enrolment_key=key.token) as device:
            ids.append(device.capture(synthetic.draw(0, number)))
            assert device.sync().uploaded == 1
            key.revoke(enrolled=True)
            with pytest.raises(SyncError, match="revoked"):
                device.erase(ids[0])
    with Device(tmp_path / "device", plants.url, enrolment_key=plants.token("enrol")) as device:
        unsent = [device.capture(synthetic.draw(0, number)) for number in (2, 3)]
        assert (device.erase(ids[0]), device.erase(unsent[0]), device.outbox.waiting()) == (1, 0, unsent[1:])
        assert [row.erased for row in plants.observations()] == [True, False]
        device.erase_all()
        assert device.outbox.waiting() == []
    plants.work()
    assert plants.stored_objects() == []


def test_a_review_keeps_no_time_of_an_erased_photos_arrival(plants):
    id = plants.verify(0, [0])[0]
    arrival = f"{plants.observations()[0].rank:.6f}".rstrip("0").encode()
    assert arrival in b"".join(path.read_bytes() for path in plants.stores.config.home.glob("ratoon.sqlite*"))
    plants.as_("device").delete(f"observations/{id}", params=ERASE)
    plants.work()
    assert arrival not in b"".join(path.read_bytes() for path in plants.stores.config.home.glob("ratoon.sqlite*"))
