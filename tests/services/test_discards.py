"""The bytes of rejected and withdrawn photos are freed, and nothing then trips over their rows."""

from datetime import timedelta

import pytest

from ratoon import ingest
from ratoon.config import Config
from ratoon.stores import Stores
from ratoon.upkeep import backups, checks, cleanup
from ratoon_edge.clock import system_clock
from ratoon_sim import synthetic
from ratoon_sim.clock import SimulatedClock
from tests.harness import encode, lay_out, picture

PHOTO, DAY = synthetic.draw(0, 0), timedelta(days=1)


def quietly(*_):
    pass


def clean_after(plants, days, **options):
    plants.stores.clock.advance(days * DAY)
    return cleanup.clean(plants.stores, "plants", quietly, **options)


@pytest.fixture
def rejected(plants):
    plants.stores.clock = SimulatedClock(system_clock())
    id = plants.upload(PHOTO, label="neem").json()["id"]
    plants.review(id, "reject").raise_for_status()
    return id


def test_the_daily_clean_up_frees_rejected_and_withdrawn_photos_after_thirty_days(either_database, plants, rejected):
    plants.set(triage=False, increment_days=1000)
    pending, withdrawn = (plants.upload(synthetic.draw(0, number)).json() for number in (1, 2))
    plants.as_("device").delete(f"observations/{withdrawn['id']}").raise_for_status()
    plants.verify(0, [3])
    assert clean_after(plants, 29)["bytes"] == 0
    assert clean_after(plants, 1, dry_run=True)["bytes"] == len(PHOTO) + len(synthetic.draw(0, 2))
    assert len(plants.stored_objects()) == 4
    plants.sweep()
    plants.work()
    assert {path.read_bytes() for path in plants.stored_objects()} == {synthetic.draw(0, 1), synthetic.draw(0, 3)}
    assert [item["id"] for item in plants.queue()] == [pending["id"]]
    assert plants.upload(synthetic.draw(0, 2)).json()["state"] == "withdrawn"
    assert len(plants.stored_objects()) == 2


def test_the_time_runs_from_the_last_rejection(plants, rejected):
    clean_after(plants, 20)
    plants.review(rejected, "undo").raise_for_status()
    assert clean_after(plants, 20)["photos"] == 0
    plants.review(rejected, "reject").raise_for_status()
    assert [clean_after(plants, 20)["photos"] for _ in range(2)] == [0, 1]


def test_a_freed_photo_cannot_be_reviewed_or_shown_and_is_not_missed(plants, rejected, tmp_path):
    backups.backup(plants.stores, tmp_path / "backup", quietly)
    copy = plants.upload(encode(picture(PHOTO), quality=60)).json()["id"]
    assert clean_after(plants, 30)["photos"] == 1
    for decision in ("accept", "undo"):
        refusal = plants.review(rejected, decision)
        assert (refusal.status_code, "upload it again" in refusal.json()["detail"]) == (409, True)
    curator = plants.as_("curator")
    assert "has been deleted" in curator.get(f"observations/{rejected}/image").json()["detail"]
    assert curator.get(f"observations/{rejected}").json()["state"] == "rejected"
    assert curator.get(f"observations/{copy}/case").json()["near_duplicates"] == []
    assert plants.import_folder(lay_out(tmp_path / "photos", {"neem/a.jpg": PHOTO})).duplicates == 1
    assert plants.observations()[0].state == "rejected"
    assert checks.check(plants.stores, "plants", quietly).problems == []
    assert backups.backup(plants.stores, tmp_path / "backup", quietly).missing == []
    assert PHOTO not in [path.read_bytes() for path in (tmp_path / "backup/objects/plants/photos").glob("*/*")]
    with Stores(Config.embedded(tmp_path / "restored")) as restored:
        assert backups.restore(restored, tmp_path / "backup", quietly).missing == []


def test_uploading_a_freed_photo_again_costs_quota_and_lets_it_be_reviewed(either_database, plants, rejected):
    clean_after(plants, 30)
    plants.set(contributor_daily_photos=1)
    again = plants.upload(PHOTO, label="neem")
    assert (again.status_code, again.json()["state"]) == (200, "rejected")
    assert plants.upload(synthetic.draw(0, 1)).status_code == 429
    assert clean_after(plants, 29)["photos"] == 0
    assert plants.review(rejected).json()["state"] == "verified"
    assert clean_after(plants, 100)["photos"] == 0
    assert plants.as_("curator").get(f"observations/{rejected}/image").status_code == 200


def test_a_clean_up_in_the_middle_of_that_upload_leaves_the_photo_freed(plants, rejected, monkeypatch):
    clean_after(plants, 30)
    store = ingest.store_photo

    def store_and_clean(*given):
        stored = store(*given)
        clean_after(plants, 0)
        return stored

    monkeypatch.setattr(ingest, "store_photo", store_and_clean)
    plants.upload(PHOTO).raise_for_status()
    assert plants.review(rejected).status_code == 409
    assert checks.check(plants.stores, "plants", quietly).problems == []
