"""What the released code stored opens whole today, and its device library works with today's server."""

import shutil
from datetime import timedelta

import httpx
import pytest
from sqlalchemy import MetaData, create_engine, select

from ratoon import accounts, projects
from ratoon.config import Config
from ratoon.stores import Stores
from ratoon.upkeep import backups, checks
from ratoon_edge.clock import system_clock
from ratoon_edge.device import Device
from ratoon_gateway.server import serving
from ratoon_sim import rosettes, synthetic
from ratoon_trainer.execution import train_now
from tests.harness import Meddler, Plants

# A migration may rebuild these indexes, so tests use them and do not compare their rows.
INDEXES = {"taxon_keys", "fingerprint_bands"}
# A migration may blank more of an erased observation, but not these.
KEPT_BY_ERASURE = ("public_id", "sha256", "state", "erased")
# What a restore moves on, so that devices that are ahead of the backup still update.
MOVED_ON = {"last_version", "sequence", "expires_at", "recorded_since", "manifest", "signed_manifest"}
# These may come to name later versions of the same models, so `models_on_offer` is compared in their place.
VERSIONS = {"version", "stable_version", "stored_rollout"}


def quietly(*_):
    pass


def stored_rows(config):
    """Each table's rows by primary key, read with no knowledge of the schema and with no migration."""
    engine, metadata = create_engine(config.database()), MetaData()
    metadata.reflect(engine)
    tables = {}
    with engine.connect() as connection:
        for name in metadata.tables.keys() - {"alembic_version", *INDEXES}:
            table = metadata.tables[name]
            rows = connection.execute(select(table)).mappings()
            tables[name] = {tuple(row[column.name] for column in table.primary_key): dict(row) for row in rows}
    engine.dispose()
    for key, row in tables["observations"].items():
        if row["erased"]:
            tables["observations"][key] = {column: row[column] for column in KEPT_BY_ERASURE}
    return tables


def changes(before, after):
    """The `(table, column)` of each value that was lost or changed. New tables, columns and rows are no change."""
    return {
        (table, column)
        for table, rows in before.items()
        for key, row in rows.items()
        for column, value in row.items()
        if after.get(table, {}).get(key, {}).get(column, "lost") != value
    }


def files_under(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def models_on_offer(project):
    """The first versions of the stable model and of the newest one."""
    status = project.status()
    runs = {release.version: release.job_id for release in status.releases}
    first_versions = {release.job_id: release.version for release in reversed(status.releases)}
    return first_versions[runs[status.stable_version]], first_versions[runs[status.version]]


def make_stable(project):
    """Promotes every release that is on its way, and returns the stable version."""
    while project.as_("admin").get("rollout").json()["rollout"]:
        project.as_("admin").post("rollout/promote").raise_for_status()
    project.sweep()
    project.work()
    return project.status().stable_version


@pytest.fixture
def upgraded(old_home):
    """The old home's classifier, behind today's gateway."""
    with Stores() as stores, serving(stores) as url:
        yield Plants(stores, url)


def test_every_row_and_object_of_a_home_outlasts_the_migrations(old_home):
    rows, objects = stored_rows(Config()), files_under(old_home / "objects")
    assert {name for name, found in rows.items() if not found} <= {"rate_counts"}
    with Stores() as stores:
        assert changes(rows, stored_rows(Config())) == set()
        assert objects.items() <= files_under(old_home / "objects").items()
        assert [checks.check(stores, name, quietly).problems for name in ("plants", "leaves")] == [[], []]


def test_a_home_means_what_it_meant(upgraded, notes):
    admin, status = upgraded.as_("admin"), upgraded.status()
    assert [(release.version, bool(release.reverted)) for release in status.releases] == [
        (1, False),
        (2, False),
        (3, True),
        (4, False),
    ]
    assert (status.stable_version, admin.get("rollout").json()["rollout"]["version"]) == (2, 4)
    assert [admin.get(f"releases/{version}/card").status_code for version in (1, 2, 3, 4)] == [200] * 4
    assert status.observations == {"pending": 1, "verified": 109, "rejected": 1, "withdrawn": 3}
    assert [item["id"] for item in upgraded.queue()] == [notes["observations"]["pending"]]
    (toxic,) = admin.get("taxa", params={"q": "la ngon"}).json()
    assert (toxic["name"], toxic["toxicity"], toxic["sensitive"]) == (synthetic.label(0), "toxic", True)
    assert [taxon["name"] for taxon in upgraded.taxa() if taxon["id"] in toxic["look_alikes"]] == [synthetic.label(1)]


def test_tokens_passwords_and_sign_ins_still_work(upgraded, notes):
    asked = {"device": "manifest", "paired": "manifest", "curator": "review-queue", "admin": "status"}
    clients = {name: upgraded.client(token) for name, token in notes["tokens"].items()}
    assert {name: clients[name].get(path).status_code for name, path in asked.items()} == dict.fromkeys(asked, 200)
    assert clients["enrol"].post("devices").status_code == 201
    assert clients["revoked"].get("status").status_code == 401
    assert clients["paired"].get("contributors/me").json() == clients["device"].get("contributors/me").json()

    account = notes["account"]
    for cookie in (account["cookie"], accounts.sign_in(upgraded.stores, "plants", "lan", account["password"])):
        assert httpx.get(f"{upgraded.url}/status", cookies={"ratoon_plants": cookie}).status_code == 200
    assert httpx.get(upgraded.root + notes["invitation"]).status_code == 200


def test_work_goes_on_and_the_released_library_follows_by_patch(upgraded, notes, sync_old_library):
    marked_last = synthetic.draw(2, 900)
    assert make_stable(upgraded) >= 4
    first = sync_old_library(upgraded, marked_last)
    assert (first["errors"], first["uploaded"], first["version"]) == ([], 2, upgraded.status().stable_version)
    assert len(upgraded.queue()) == 3

    # The queued `taxa` run waited two minutes for further edits.
    upgraded.stores.clock = lambda: system_clock() + timedelta(minutes=3)
    upgraded.sweep()
    upgraded.work()
    assert upgraded.status().unfinished_jobs == 0
    assert not [path for path in upgraded.stored_objects() if path.read_bytes() == synthetic.draw(3, 500)]
    make_stable(upgraded)
    assert synthetic.label(2) in sync_old_library(upgraded, marked_last)["toxic_warnings"]

    upgraded.verify(3, range(600, 603))
    trained = train_now(upgraded.stores, "plants", {"gate_tolerance": 1})
    assert (trained["released"], make_stable(upgraded)) == (True, trained["version"])
    last = sync_old_library(upgraded, marked_last)
    assert (last["errors"], last["version"], last["label"]) == ([], trained["version"], notes["answers"][2])
    assert set(last["downloads"]) == {"patches"}


def test_a_counting_project_still_answers_and_trains(upgraded):
    leaves, rosette = Plants(upgraded.stores, upgraded.root, "leaves"), rosettes.draw(0)
    assert abs(leaves.as_("device").post("identify", files=rosette.parts).json()["count"] - rosette.count) <= 3
    leaves.as_("admin").delete(f"observations/{leaves.observations()[0].public_id}").raise_for_status()
    assert train_now(leaves.stores, "leaves", {"gate_tolerance": 1})["released"]


def test_todays_library_opens_a_device_folder(upgraded, old_device, notes):
    wire = Meddler()
    with Device(old_device, upgraded.url, enrolment_key=notes["tokens"]["enrol"], transport=wire) as device:
        answers = [device.identify(synthetic.draw(species, 900)) for species in range(4)]
        assert (device.version, [answer.candidates[0].label for answer in answers]) == (2, notes["answers"])
        assert synthetic.label(0) in [warning.label for warning in answers[1].toxic_warnings]
        stable = make_stable(upgraded)
        report = device.sync()
        assert (report.errors, report.uploaded, device.version) == ([], 2, stable)
    assert not [request for request in wire.requests if request.url.path.endswith("/devices")]
    assert [(found.latitude, found.longitude) for found in upgraded.observations()[-2:]] == [(10.5, 106.25)] * 2


def test_a_backup_restores_whole(either_database, originals, notes, sync_old_library, tmp_path):
    backup = shutil.copytree(originals / "backup", tmp_path / "backup")
    rows, files = stored_rows(Config.embedded(backup)), files_under(backup)
    with Stores() as stores, serving(stores) as url:
        report = backups.restore(stores, backup, quietly, keeps_staff=True)
        assert (report.projects, report.missing) == (["leaves", "plants"], [])
        assert changes(rows, stored_rows(Config())) <= {("projects", column) for column in MOVED_ON | VERSIONS}
        assert models_on_offer(Plants(stores)) == (2, 4)
        assert files.items() <= files_under(backup).items()
        with stores.database.read() as session:
            assert [checks.check(stores, name, quietly).problems for name in projects.names(session)] == [[], []]
        restored = Plants(stores, url)
        stable = make_stable(restored)
        synced = sync_old_library(restored, synthetic.draw(0, 900))
        assert (synced["errors"], synced["uploaded"], synced["version"]) == ([], 2, stable)


def test_a_backup_has_no_journal_so_its_restore_locks_out_staff_but_no_device(either_database, originals, notes):
    with Stores() as stores, serving(stores) as url:
        assert backups.restore(stores, originals / "backup", quietly).revoked_staff > 0
        restored = Plants(stores, url)
        admitted = {
            name for name, token in notes["tokens"].items() if restored.client(token).get("manifest").is_success
        }
        assert admitted == {"device", "paired"}
        assert restored.client(notes["tokens"]["enrol"]).post("devices").status_code == 201
        assert httpx.get(
            f"{restored.url}/status", cookies={"ratoon_plants": notes["account"]["cookie"]}
        ).is_client_error
        assert httpx.get(url + notes["invitation"]).status_code == 404


def test_todays_code_brings_a_backup_up_to_date(old_home, originals, tmp_path):
    backup = shutil.copytree(originals / "backup", tmp_path / "backup")
    with Stores() as stores:
        report = backups.backup(stores, backup, quietly)
    assert (report.missing, report.copied) == ([], 0)
    with Stores(Config.embedded(tmp_path / "restored")) as restored:
        assert backups.restore(restored, backup, quietly).missing == []
        assert models_on_offer(Plants(restored)) == (2, 4)
