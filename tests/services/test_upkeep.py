import json
import os
import threading
import time
from datetime import timedelta

import pytest
from sqlalchemy import select

from ratoon import keys, projects, publishing
from ratoon.config import Config
from ratoon.errors import Conflict, Invalid, Unavailable
from ratoon.stores import Stores
from ratoon.tables import Base
from ratoon.upkeep import backups, checks, cleanup
from ratoon_edge.clock import system_clock
from ratoon_edge.device import Device
from ratoon_gateway.server import serving
from ratoon_sim import synthetic
from ratoon_sim.clock import SimulatedClock
from ratoon_trainer.execution import train_now
from tests.harness import Plants, latest, ratoon, ratoon_json


def quietly(*_):
    pass


def file_of(project, digest, shelf="photos"):
    return project.stores.config.home / "objects" / getattr(project.stores, shelf)("plants").key(digest)


def rows(stores):
    with stores.database.read() as session:
        tables = (one for one in Base.metadata.sorted_tables if one.name != "projects")
        return {one.name: session.execute(select(one).order_by(*one.primary_key)).all() for one in tables}


def test_devices_that_are_ahead_of_a_backup_update_after_a_restore(released, tmp_path):
    key = released.token("enrol")
    Device(tmp_path / "early", released.url, enrolment_key=key).sync()
    assert ratoon_json("backup", tmp_path / "backup")["projects"] == ["plants"]
    highest = [released.release() for _ in range(2)][-1]
    assert [Device(tmp_path / name, released.url, enrolment_key=key).sync().updated for name in ("early", "late")] == [
        True
    ] * 2
    sequence = released.manifest()["sequence"]

    # The second time, from the same backup, it has to pass what was issued after the first.
    for home in (tmp_path / "second", tmp_path / "third"):
        ratoon("restore", tmp_path / "backup", env=os.environ | {"RATOON_HOME": str(home)})
        with Stores(Config.embedded(home)) as stores, serving(stores) as url:
            restored = Plants(stores, url)
            assert (restored.status().warnings, restored.manifest()["sequence"] > sequence) == ([], True)
            version = restored.release()
            assert version > highest
            for name in ("early", "late"):
                # One that enrolled after the backup is told so, and enrols again.
                Device(tmp_path / name, restored.url, enrolment_key=key).sync()
                (device := Device(tmp_path / name, restored.url, enrolment_key=key)).sync()
                assert device.version == version
            with stores.database.write() as session:
                for _ in range(50):
                    publishing.sign(stores, session, projects.find(session, "plants"))
            highest, sequence = version, restored.manifest()["sequence"]
        # A real release takes longer than this.
        time.sleep(1)


def test_an_embedded_home_moves_to_postgresql_and_s3_and_is_backed_up_from_there(
    released, postgres_url, s3_url, tmp_path
):
    released.release()
    released.as_("admin").post(
        "taxa/merge", json={"name": synthetic.label(0), "into": synthetic.label(3)}
    ).raise_for_status()
    publishing.catch_up(released.stores, "plants")
    config = Config(home=tmp_path / "other", database_url=postgres_url, s3_url=s3_url)
    with Stores(config) as stores, serving(stores) as url:
        assert backups.restore(stores, released.stores.config.home, quietly).missing == []
        assert rows(stores) == rows(released.stores)
        assert checks.check(stores, "plants", quietly).problems == []
        with pytest.raises(Conflict, match="already"):
            backups.restore(stores, released.stores.config.home, quietly)
        moved = Plants(stores, url)
        moved.verify(1, range(500, 503))
        assert train_now(stores, "plants", {"gate_tolerance": 1})["released"]
        backups.backup(stores, tmp_path / "backup", quietly)
        with Stores(Config.embedded(tmp_path / "back")) as again:
            backups.restore(again, tmp_path / "backup", quietly, keeps_staff=True)
            assert (rows(again), Plants(again).artifact()) == (rows(stores), moved.artifact())


def test_a_backup_is_whole_though_uploads_and_erasures_go_on(either_database, plants, tmp_path):
    stop, ids = threading.Event(), plants.verify(0, range(30))

    def keep_changing():
        for number in range(1000):
            plants.verify(1, [number])
            if number < 5:
                plants.as_("admin").delete(f"observations/{ids[number]}", params={"erase": True})
                plants.work()
            if stop.is_set() and number > 5:
                return

    (thread := threading.Thread(target=keep_changing)).start()
    try:
        backups.backup(plants.stores, tmp_path / "backup", quietly)
    finally:
        stop.set()
        thread.join()
    with Stores(Config.embedded(tmp_path / "restored")) as stores:
        assert backups.restore(stores, tmp_path / "backup", quietly).missing == []
        assert checks.check(stores, "plants", quietly).problems == []
    report = backups.backup(plants.stores, tmp_path / "backup", quietly)
    assert report.copied < report.objects == len(list((tmp_path / "backup/objects").rglob("??/*")))
    assert report.objects == len(plants.observations()) - 5


def test_a_backup_overwrites_nothing_but_an_earlier_one_of_the_same_stores(plants, tmp_path):
    with pytest.raises(Conflict, match="other than a backup"):
        backups.backup(plants.stores, plants.stores.config.home, quietly)
    backups.backup(plants.stores, tmp_path / "backup", quietly)
    with Stores(Config.embedded(tmp_path / "backup")) as served, pytest.raises(Conflict, match="in use as a home"):
        backups.backup(served, tmp_path / "backup", quietly)
    with Stores(Config.embedded(tmp_path / "emptied")) as stores:
        with pytest.raises(Invalid, match="no project"):
            backups.backup(stores, tmp_path / "backup", quietly)
        Plants(stores).create()
        with pytest.raises(Conflict, match="other stores"):
            backups.backup(stores, tmp_path / "backup", quietly)
    assert (tmp_path / "backup").stat().st_mode & 0o077 == 0


def test_check_names_what_is_missing_or_damaged(released):
    assert ratoon_json("check")["ok"]
    gone, garbled, *_ = released.observations()
    file_of(released, gone.sha256).unlink()
    file_of(released, garbled.sha256).write_bytes(synthetic.draw(3, 999))
    file_of(released, latest(released).parts["weights"], "models").unlink()
    with released.stores.database.read() as session:
        keys._path(released.stores.config, projects.find(session, "plants")).unlink()
    assert len(checks.check(released.stores, "plants", quietly, quick=True).problems) == 3
    done = ratoon("check", "plants", "--json", check=False)
    problems = " ".join(json.loads(done.stdout)["projects"][0]["problems"])
    assert done.returncode == 1
    assert all(name in problems for name in (gone.public_id, garbled.public_id, "weights of version 1", "signing key"))


def test_unreadable_photos_are_set_aside_and_sending_one_again_mends_it(released):
    released.verify(0, range(100, 106))
    lost = [next(one for one in released.observations() if one.split == "holdout"), *released.observations()[-6:-4]]
    content = file_of(released, lost[0].sha256).read_bytes()
    file_of(released, lost[0].sha256).unlink()
    for one in lost[1:]:
        file_of(released, one.sha256).write_bytes(b"\xff\xd8 cut off")
    assert train_now(released.stores, "plants", {"gate_tolerance": 1})["released"]
    assert "3 photos are missing or damaged" in released.status().warnings[0]
    assert released.upload(content).status_code == 200
    assert len(checks.check(released.stores, "plants", quietly).problems) == 2


def test_no_model_is_made_of_what_is_left_in_the_wrong_store(released):
    for one in released.observations()[:60]:
        file_of(released, one.sha256).unlink()
    with pytest.raises(Unavailable, match="right object store"):
        train_now(released.stores, "plants", {})
    assert "right object store" in checks.check(released.stores, "plants", quietly).problems[0]
    assert not any(one.damaged for one in released.observations())
    checks.check(released.stores, "plants", quietly, accepts_loss=True)
    assert sum(one.damaged for one in released.observations()) == 60


def test_a_restore_takes_over_neither_a_bucket_in_use_nor_the_fleets_tokens(released, tmp_path):
    (device := Device(tmp_path / "device", released.url, enrolment_key=(key := released.token("enrol")))).sync()
    backups.backup(released.stores, tmp_path / "backup", quietly)
    released.verify(0, [300])
    with Stores(Config(database_url=f"sqlite:///{tmp_path}/drill.sqlite")) as stores, serving(stores) as url:
        device = Device(
            tmp_path / "device", Plants(stores, url).url, enrolment_key=key, clock=SimulatedClock(system_clock())
        )
        assert device.sync().errors
        with pytest.raises(Conflict, match="--reuse-objects"):
            backups.restore(stores, tmp_path / "backup", quietly)
        backups.restore(stores, tmp_path / "backup", quietly, reuses_objects=True)
        assert Device(tmp_path / "device", Plants(stores, url).url, enrolment_key=key).sync().errors == []
        assert [one["role"] for one in Plants(stores, url).as_("admin").get("tokens").json()["items"]].count(
            "device"
        ) == 1


def test_clean_up_takes_old_orphans_and_spares_what_a_device_or_a_rollback_needs(released, monkeypatch, tmp_path):
    monkeypatch.setattr(cleanup, "PATCHED_RELEASES", 1)
    stores, token = released.stores, released.token("device")
    Device(tmp_path / "device", released.url, token=token).sync()
    for _ in range(2):
        released.release()
    assert not train_now(stores, "plants", {"size_budget_mb": 0.001})["released"]
    refused = released.status().runs[0].id
    old, young, older_than_the_rows = (stores.photos("plants").put(synthetic.draw(0, n)) for n in (700, 701, 702))
    stores.objects.put("plants/scratch/checkpoints-1/a", b"left")
    stores.models("plants").put(b"of a run that crashed")
    assert cleanup.clean(stores, "plants", quietly)["bytes"] == 0

    stores.clock = SimulatedClock(system_clock() + cleanup.GRACE + timedelta(hours=1))
    os.utime(file_of(released, young), (stores.clock().timestamp(),) * 2)
    os.utime(file_of(released, older_than_the_rows), (0, 0))
    would = cleanup.clean(stores, "plants", quietly, dry_run=True)
    assert (would["photos"], would["scratch"], file_of(released, old).exists()) == (1, 1, True)
    released.set(triage=False, increment_days=1000)
    released.sweep()
    released.work()
    assert [file_of(released, one).exists() for one in (old, young, older_than_the_rows)] == [False, True, True]
    assert stores.objects.keys("plants/scratch") == []
    assert checks.check(stores, "plants", quietly).problems == []

    released.sweep()
    assert {one["to_version"] for one in released.manifest()["patches"]} == {3}
    (device := Device(tmp_path / "device", released.url, token=token)).sync()
    assert device.version == 3
    released.as_("admin").post(f"runs/{refused}/override", json={"reason": "fine"}).raise_for_status()
    assert [one["version"] for one in released.work()] == [4]
    released.as_("admin").post("rollout/rollback", params={"to": 1}).raise_for_status()
    released.sweep()
    assert (device.sync().updated, device.version, released.release()) == (True, 1, 5)
