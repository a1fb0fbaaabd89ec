"""A restore undoes no revocation, erasure, rollback or toxic mark that came after the backup."""

import json
import os
import random
import shutil
import string
import threading
from contextlib import ExitStack, contextmanager
from datetime import timedelta

import httpx
import pytest
from sqlalchemy import insert, select, update

from ratoon import accounts, projects, taxa
from ratoon.config import Config
from ratoon.errors import Invalid, NotFound, Unauthenticated
from ratoon.stores import Stores
from ratoon.tables import Account, LookAlike, Receipt, Token
from ratoon.upkeep import backups, checks
from ratoon_edge.clock import system_clock
from ratoon_edge.device import Device
from ratoon_gateway.server import serving
from ratoon_sim import synthetic
from tests.harness import Plants, lay_out, ratoon, ratoon_json

PASSWORD = "a long password"
PLACE = {"latitude": 10.54321, "longitude": 106.12345}


def quietly(*_):
    pass


@pytest.fixture
def backup(tmp_path):
    return tmp_path / "backup"


@pytest.fixture
def restore(tmp_path, backup):
    """Restores into a new database, and returns the project with the restore's `report`.

    With `survivor`, only the database was lost, and that project's object store and keys are used again.
    """
    with ExitStack() as stack:

        def restore(folder=backup, survivor=None, **options):
            place = tmp_path / f"restored-{os.urandom(4).hex()}"
            place.mkdir()
            config = Config.embedded(place)
            if survivor:
                config = survivor.stores.config.model_copy(update={"database_url": f"sqlite:///{place}/new.sqlite"})
            stores = stack.enter_context(Stores(config))
            report = backups.restore(stores, folder, quietly, reuses_objects=bool(survivor), **options)
            restored = Plants(stores, stack.enter_context(serving(stores)))
            restored.report = report
            return restored

        yield restore


@contextmanager
def out_of_reach(folder):
    """Nothing can be read or written under it, as when its disk is not mounted or its server is down."""
    away = folder.rename(folder.with_name(f"{folder.name}-away"))
    folder.touch()
    yield
    folder.unlink()
    away.rename(folder)


def issue(project, role):
    return project.as_("admin").post("tokens", json={"role": role}).raise_for_status().json()


def revoke(project, issued):
    project.as_("admin").delete(f"tokens/{issued['id']}").raise_for_status()


def works(project, issued):
    return project.client(issued["token"]).get("contributors/me").status_code == 200


def link_secret(response):
    return response.raise_for_status().json()["link"].rpartition("/")[2]


def invite(project, name, role="curator"):
    return link_secret(project.as_("admin").post("curators", json={"name": name, "role": role}))


def join(project, name, role="curator", password=PASSWORD):
    """Returns the cookie of their first sign-in."""
    return accounts.accept(project.stores, project.name, invite(project, name, role), password)


def remove(project, name):
    project.as_("admin").delete("curators", params={"curator": name}).raise_for_status()


def can_sign_in(project, name):
    try:
        return is_signed_in(project, accounts.sign_in(project.stores, project.name, name, PASSWORD))
    except Unauthenticated:
        return False


def is_signed_in(project, cookie):
    return httpx.get(f"{project.url}/review-queue", cookies={"ratoon_plants": cookie}).status_code == 200


def change(project, name, **changes):
    project.as_("admin").patch("taxa", json={"name": name, **changes}).raise_for_status()


def add_taxa(project, *names):
    for name in names:
        project.as_("curator").post("taxa", json={"name": name}).raise_for_status()


def marks(project):
    """Of the taxa that have any, by name."""
    every = {taxon["id"]: taxon for taxon in project.taxa() if not taxon["merged_into"]}
    found = {
        taxon["name"]: (
            taxon["toxicity"] == "toxic",
            taxon["sensitive"],
            {every[other]["name"] for other in taxon["look_alikes"]},
        )
        for taxon in every.values()
    }
    return {name: own for name, own in found.items() if any(own)}


def holds(project, content):
    return any(path.read_bytes() == content for path in project.stored_objects())


def journal_files(folder):
    return list((folder / "objects/plants/journal").glob("*.json"))


@pytest.mark.parametrize("store", ["folder", "s3"])
def test_with_the_object_store_intact_only_what_was_revoked_is_revoked(
    either_database, store, request, monkeypatch, backup, restore, tmp_path
):
    if store == "s3":
        monkeypatch.setenv("RATOON_S3_URL", request.getfixturevalue("s3_url"))
    plants = request.getfixturevalue("plants")
    revoked, kept = ([issue(plants, role) for role in ("admin", "curator", "device")] for _ in range(2))
    backups.backup(plants.stores, backup, quietly)
    older_copy = shutil.copytree(backup, tmp_path / "copy")
    for issued in revoked:
        revoke(plants, issued)
    backups.backup(plants.stores, backup, quietly)

    restored = restore(older_copy, survivor=plants)
    assert [works(restored, issued) for issued in revoked + kept] == [False] * 3 + [True] * 3
    assert (restored.report.notes, restored.report.revoked_staff) == (["plants: tokens revoked again: 3"], 0)


def test_after_the_whole_home_is_lost_the_backups_folder_has_the_journal(plants, backup, tmp_path):
    admin, revoked_device, device = (issue(plants, role) for role in ("admin", "device", "device"))
    cookie = join(plants, "Lan")
    ratoon("backup", backup)
    ratoon("token", "revoke", "plants", revoked_device["id"])

    done = ratoon("restore", backup, "--json", env=os.environ | {"RATOON_HOME": str(tmp_path / "new")})
    with Stores(Config.embedded(tmp_path / "new")) as stores, serving(stores) as url:
        restored = Plants(stores, url)
        assert [works(restored, issued) for issued in (revoked_device, device)] == [False, True]
        # Nothing in the folder can show that it was within reach to the end.
        assert not (works(restored, admin) or is_signed_in(restored, cookie) or can_sign_in(restored, "Lan"))
        assert json.loads(done.stdout)["revoked_staff"] == 3
        assert "every curator's and admin's token and account was revoked" in done.stderr
        assert is_signed_in(restored, join(restored, "Lan"))


def test_an_older_copy_of_a_backup_lets_no_revoked_admin_back_in(plants, backup, restore, tmp_path):
    admin = issue(plants, "admin")
    backups.backup(plants.stores, backup, quietly)
    older_copy = shutil.copytree(backup, tmp_path / "copy")
    revoke(plants, admin)
    assert not works(restore(older_copy), admin)


def test_moving_a_home_or_a_stopped_service_revokes_nothing(plants, backup, restore, tmp_path):
    admin, revoked, cookie = issue(plants, "admin"), issue(plants, "admin"), join(plants, "Lan")
    revoke(plants, revoked)
    backups.backup(plants.stores, backup, quietly)
    ratoon("restore", backup, "--keep-staff", env=os.environ | {"RATOON_HOME": str(tmp_path / "new")})
    for home in (plants.stores.config.home, tmp_path / "new"):
        moved = restore(home)
        assert (works(moved, admin), works(moved, revoked), is_signed_in(moved, cookie)) == (True, False, True)
        assert (can_sign_in(moved, "Lan"), moved.report.notes) == (True, [])


def test_a_revocation_holds_during_an_outage_and_is_recorded_after_it(plants, backup, restore):
    device = issue(plants, "device")
    backups.backup(plants.stores, backup, quietly)
    with out_of_reach(plants.stores.config.home / "objects"), out_of_reach(backup):
        revoke(plants, device)
        assert not works(plants, device)
        plants.stores.clock = lambda: system_clock() + timedelta(minutes=2)
        plants.sweep()
        assert "has not reached the object store" in " ".join(plants.status().warnings)
    plants.sweep()
    assert plants.status().warnings == []
    assert not works(restore(), device)
    shutil.rmtree(backup / "objects/plants/journal")
    assert not works(restore(survivor=plants), device)


def test_an_object_store_that_hangs_does_not_hold_up_a_revocation(plants, monkeypatch):
    device, answered = issue(plants, "device"), threading.Event()
    monkeypatch.setattr("ratoon.journal.database.PATIENCE_SECONDS", 0.05)
    monkeypatch.setattr(plants.stores.objects, "put", lambda *_: answered.wait())
    try:
        revoke(plants, device)
        assert not works(plants, device)
    finally:
        answered.set()


@pytest.mark.parametrize("fault", ["damaged", "missing"])
def test_a_journal_with_a_hole_is_not_trusted(plants, backup, restore, fault):
    admin, device = issue(plants, "admin"), issue(plants, "device")
    backups.backup(plants.stores, backup, quietly)
    with out_of_reach(backup):
        revoke(plants, admin)
        (first,) = journal_files(plants.stores.config.home)
        revoke(plants, device)
    if fault == "damaged":
        first.write_bytes(first.read_bytes().replace(b"admin", b"ADMIN"))
    else:
        first.unlink()
    restored = restore(survivor=plants)
    assert (works(restored, admin), works(restored, device), restored.report.revoked_staff) == (False, False, 2)


def test_a_drill_adds_nothing_to_the_backup(plants, backup, restore):
    device = issue(plants, "device")
    backups.backup(plants.stores, backup, quietly)
    drill = restore()
    revoke(drill, device)
    drill.sweep()
    assert works(restore(), device)


def test_what_one_restore_replayed_outlasts_the_next(plants, backup, restore, tmp_path):
    first, second = issue(plants, "device"), issue(plants, "device")
    backups.backup(plants.stores, backup, quietly)
    older_copy = shutil.copytree(backup, tmp_path / "copy")
    revoke(plants, first)
    restored = restore()
    revoke(restored, second)
    again = restore(older_copy, survivor=restored)
    assert (works(again, first), works(again, second)) == (False, False)


def test_no_ended_password_link_or_sign_in_comes_back(plants, backup, restore):
    cookies = [join(plants, name, "admin") for name in ("removed", "reset", "demoted", "returned", "untouched")]
    remove(plants, "returned")
    join(plants, "returned")
    link = invite(plants, "newcomer")
    backups.backup(plants.stores, backup, quietly)

    remove(plants, "removed")
    plants.as_("admin").post("curators/reset", params={"curator": "reset"}).raise_for_status()
    remove(plants, "demoted")
    join(plants, "demoted", "curator", "another long password")
    accounts.accept(plants.stores, "plants", link, PASSWORD)
    with plants.stores.database.write() as session:
        accounts.sign_out(session, cookies[-1])

    restored = restore(survivor=plants)
    assert not any(is_signed_in(restored, cookie) for cookie in cookies)
    names = ("removed", "reset", "demoted", "returned", "untouched")
    assert [name for name in names if can_sign_in(restored, name)] == ["returned", "untouched"]
    with pytest.raises(NotFound):
        accounts.accept(restored.stores, "plants", link, "somebody else's password")
    roles = {curator["name"]: curator["role"] for curator in restored.as_("admin").get("curators").json()}
    assert roles == {"demoted": "curator", "newcomer": "curator", "returned": "curator"} | dict.fromkeys(
        ("reset", "untouched"), "admin"
    )
    assert sum("ratoon curator reset" in note for note in restored.report.notes) == 3


@pytest.mark.parametrize("is_store_intact", [True, False])
def test_erased_photos_stay_erased_and_withdrawn_ones_withdrawn(plants, backup, restore, is_store_intact):
    erased, withdrawn, shared, newer = (synthetic.draw(0, number) for number in range(4))
    ids = [plants.upload(photo, label="neem", **PLACE).json()["id"] for photo in (erased, withdrawn, shared)]
    plants.review(ids[0]).raise_for_status()
    plants.upload(shared, who=1, label="neem", **PLACE).raise_for_status()
    backups.backup(plants.stores, backup, quietly)

    plants.upload(newer, who=1, **PLACE).raise_for_status()
    plants.as_("device").delete(f"observations/{ids[0]}", params={"erase": True}).raise_for_status()
    plants.as_("device").delete(f"observations/{ids[1]}").raise_for_status()
    plants.as_("device", 1).delete("contributors/me/observations", params={"erase": True}).raise_for_status()

    restored = restore(survivor=plants if is_store_intact else None)
    assert [(found.state, found.erased, found.latitude) for found in restored.observations()] == [
        ("withdrawn", True, None),
        ("withdrawn", False, PLACE["latitude"]),
        ("pending", False, PLACE["latitude"]),
        ("withdrawn", True, None),
    ]
    with restored.stores.database.read() as session:
        assert not any(claim and any(claim.values()) for claim in session.scalars(select(Receipt.claim)))
    assert is_store_intact or not holds(restored, erased)
    restored.work()
    assert [holds(restored, photo) for photo in (erased, withdrawn, shared, newer)] == [False, True, True, False]
    assert checks.check(restored.stores, "plants", quietly).problems == []


def test_the_journal_holds_no_secret_name_or_place(plants, backup):
    backups.backup(plants.stores, backup, quietly)
    admin, cookie = issue(plants, "admin"), join(plants, "Lan Nguyen")
    with plants.stores.database.read() as session:
        hashes = [*session.scalars(select(Token.sha256)), *session.scalars(select(Account.password_hash))]
    id = plants.upload(synthetic.draw(0, 0), group="my garden", **PLACE).json()["id"]
    plants.as_("device").delete(f"observations/{id}", params={"erase": True}).raise_for_status()
    revoke(plants, admin)
    remove(plants, "Lan Nguyen")
    journal = " ".join(path.read_text() for path in journal_files(backup))
    assert {"token", "password", "withdrawal"} <= set(journal.split('"'))
    private = [admin["token"], cookie, "Nguyen", "nguyen", "my garden", *map(str, PLACE.values()), *hashes]
    assert [text for text in private if text in journal] == []


def test_reverted_releases_stay_reverted(released, backup, restore, tmp_path):
    def steer(action):
        released.as_("admin").post(f"rollout/{action}").raise_for_status()

    def check(restored, stable, reverted):
        """Goes by the run that made each model, since one model may come to have several versions."""
        status = restored.status()
        runs = {release.version: release.job_id for release in status.releases}
        assert {release.job_id for release in status.releases if release.reverted} == {runs[old] for old in reverted}
        offered = (status.version, status.stable_version, restored.manifest()["version"])
        assert {runs[version] for version in offered} == {runs[stable]}

    canary = Device(tmp_path / "canary", released.url, token=released.token("device"), channel="canary")
    canary.sync()
    assert [released.release(), released.release()] == [2, 3]
    # Version 1 is stable, 2 is on its way, and 3 waits.
    backups.backup(released.stores, backup, quietly)
    steer("promote")
    steer("rollback")
    check(restore(), stable=2, reverted={3})
    steer("rollback")
    check(restore(), stable=1, reverted={2, 3})


def test_toxic_marks_and_look_alikes_outlast_a_restore(either_database, plants, backup, restore):
    add_taxa(plants, "Gelsemium sp1", "Lonicera japonica", "Mentha arvensis", "Perilla frutescens", "Datura metel")
    change(plants, "Datura metel", names={"en": "Brugmansia"})
    change(plants, "Mentha arvensis", toxicity="toxic", look_alikes=["Perilla frutescens"])
    backups.backup(plants.stores, backup, quietly)

    change(plants, "Gelsemium sp1", rename="Gelsemium elegans")
    change(plants, "Gelsemium elegans", synonyms=[])
    add_taxa(plants, "Jasminum nervosum", "Abrus precatorius")
    change(plants, "Gelsemium elegans", toxicity="toxic", look_alikes=["Lonicera japonica", "Jasminum nervosum"])
    change(plants, "Lonicera japonica", sensitive=True)
    change(plants, "Mentha arvensis", toxicity="harmless")
    change(plants, "Mentha arvensis", look_alikes=[])
    change(plants, "Datura metel", names={"en": "Devil's trumpet"})
    add_taxa(plants, "Brugmansia")
    change(plants, "Brugmansia", toxicity="toxic")
    change(plants, "Abrus precatorius", toxicity="toxic")

    restored = restore()
    # In the backup the genus's name is also this species' common name, so the mark may reach it as well.
    assert {name: own for name, own in marks(restored).items() if name != "Datura metel"} == {
        "Gelsemium elegans": (True, False, {"Lonicera japonica", "Jasminum nervosum"}),
        "Lonicera japonica": (False, True, {"Gelsemium elegans"}),
        "Jasminum nervosum": (False, False, {"Gelsemium elegans"}),
        "Brugmansia": (True, False, set()),
        "Abrus precatorius": (True, False, set()),
    }
    assert restored.taxa()[0]["name"] == "Gelsemium elegans"


def test_a_replayed_list_or_genus_reaches_no_more_and_no_less_than_it_did(plants, backup, restore):
    add_taxa(plants, "Gelsemium elegans", "Jasminum nervosum", "Datura metel")
    backups.backup(plants.stores, backup, quietly)
    plants.as_("admin").post("taxa/toxic", json={"names": ["Datura spp.", "Gelsemium elegans"]}).raise_for_status()
    change(plants, "Gelsemium elegans", look_alikes=["Jasminum"])
    restored = restore()
    for project in (plants, restored):
        add_taxa(project, "Datura stramonium", "Jasminum sambac")
    assert marks(restored) == marks(plants)
    assert marks(restored)["Datura stramonium"][0]
    assert marks(restored)["Jasminum sambac"] == (False, False, {"Gelsemium elegans"})


def test_a_writer_that_uses_bulk_statements_is_journalled_too(either_database, plants, backup, restore):
    devices = [issue(plants, "device") for _ in range(3)]
    add_taxa(plants, "Gelsemium elegans", "Lonicera japonica")
    backups.backup(plants.stores, backup, quietly)
    with plants.stores.database.write() as session:
        project, now = projects.find(session, "plants", lock=True), plants.stores.clock()
        session.execute(update(Token).where(Token.id == devices[0]["id"]).values(revoked_at=now))
        session.execute(update(Token), [{"id": devices[1]["id"], "revoked_at": now}])
        first, second = taxa.listed(session, project)
        pairs = [{"taxon_id": first, "other_id": second}, {"taxon_id": second, "other_id": first}]
        session.execute(insert(LookAlike).values(project_id=project.id, listed=True), pairs)
    restored = restore()
    assert [works(restored, device) for device in devices] == [False, False, True]
    assert marks(restored)["Gelsemium elegans"] == (False, False, {"Lonicera japonica"})


@pytest.mark.parametrize("seed", range(4))
def test_any_sequence_of_changes_is_replayed_onto_a_backup_from_any_moment(plants, backup, restore, tmp_path, seed):
    rng = random.Random(seed)
    devices = [issue(plants, "device") for _ in range(6)]
    photos = [plants.upload(synthetic.draw(0, number)).json()["id"] for number in range(6)]
    unused_names = ["".join(rng.choices(string.ascii_lowercase, k=12)) for _ in range(50)]
    add_taxa(plants, *(unused_names.pop() for _ in range(6)))
    admin, copies = plants.as_("admin"), []

    def some_taxa(count):
        return rng.sample([taxon["name"] for taxon in plants.taxa() if not taxon["merged_into"]], count)

    def merge():
        add_taxa(plants, unused_names.pop())
        admin.post("taxa/merge", json=dict(zip(("name", "into"), some_taxa(2), strict=True))).raise_for_status()

    steps = [
        lambda: revoke(plants, rng.choice(devices)),
        lambda: admin.delete(f"observations/{rng.choice(photos)}", params={"erase": rng.random() < 0.5}),
        lambda: change(plants, *some_taxa(1), toxicity=rng.choice(["toxic", "toxic", "harmless", "unknown"])),
        lambda: change(plants, *some_taxa(1), sensitive=rng.random() < 0.5),
        lambda: change(plants, *some_taxa(1), look_alikes=some_taxa(rng.randrange(3))),
        lambda: change(plants, *some_taxa(1), rename=unused_names.pop()),
        merge,
    ]
    for number in range(40):
        if number % 15 == 0:
            backups.backup(plants.stores, backup, quietly)
            copies.append(shutil.copytree(backup, tmp_path / f"copy-{number}"))
        rng.choice(steps)()

    def state(project):
        fates = [(found.state, found.erased) for found in project.observations()]
        return [works(project, device) for device in devices], fates, marks(project)

    assert state(restore()) == state(plants)
    assert state(restore(rng.choice(copies), survivor=plants)) == state(plants)


def test_a_rotated_key_is_warned_of_until_a_backup_holds_it(released, backup, restore, tmp_path):
    def is_warned():
        has_warning = any("ratoon backup" in warning for warning in released.status().warnings)
        assert f"ratoon_restore_risks {float(has_warning)}" in httpx.get(f"{released.root}/metrics").text
        return has_warning

    token = released.token("device")
    backups.backup(released.stores, backup, quietly)
    assert not is_warned()
    new_key = ratoon_json("key", "rotate", "plants")
    assert is_warned()
    assert Device(tmp_path / "device", released.url, token=token).sync().updated

    assert any("the new key is not in RATOON_KEYS_DIR" in note for note in restore().report.notes)
    # Where the keys outlived the database, the restore goes on with the key that devices have followed.
    restored = restore(survivor=released)
    with restored.stores.database.read() as session:
        assert projects.find(session, "plants").public_key == new_key
    assert Device(tmp_path / "device", restored.url, token=token).sync().errors == []

    backups.backup(released.stores, backup, quietly)
    assert not is_warned()


def test_a_backup_mends_its_damaged_files_and_names_those_that_it_cannot(plants, backup):
    plants.verify(0, range(3))
    backups.backup(plants.stores, backup, quietly)
    mendable, lost, _ = plants.observations()
    paths = {found: f"objects/{plants.stores.photos('plants').key(found.sha256)}" for found in (mendable, lost)}
    for path in paths.values():
        (backup / path).write_bytes((backup / path).read_bytes()[:-1] + b"\0")
    (plants.stores.config.home / paths[lost]).unlink()

    done = ratoon("backup", backup, "--json", check=False)
    report = json.loads(done.stdout)
    assert (backup / paths[mendable]).read_bytes() == synthetic.draw(0, 0)
    assert (done.returncode, report["repaired"], report["missing"]) == (
        1,
        [f"the photo of observation {mendable.public_id}, in plants"],
        [f"the photo of observation {lost.public_id}, in plants"],
    )


def test_a_damaged_key_never_replaces_a_whole_one(plants, backup, restore):
    backups.backup(plants.stores, backup, quietly)
    (live_key,), (saved_key,) = plants.stores.config.keys_folder().iterdir(), (backup / "keys").iterdir()
    whole = live_key.read_bytes()
    live_key.write_bytes(whole[:50])
    backups.backup(plants.stores, backup, quietly)
    assert saved_key.read_bytes() == whole
    assert "signing key" in checks.check(plants.stores, "plants", quietly).problems[0]
    saved_key.write_bytes(whole[:50])
    assert restore().report.missing == ["the signing key of plants"]


def test_a_restore_refuses_damaged_rows(plants, backup, restore):
    plants.verify(0, range(3))
    backups.backup(plants.stores, backup, quietly)
    rows = bytearray((backup / "ratoon.sqlite").read_bytes())
    page = rows.index(plants.observations()[0].public_id.encode()) // 4096 * 4096
    rows[page : page + 100] = bytes(100)
    (backup / "ratoon.sqlite").write_bytes(rows)
    with pytest.raises(Invalid, match=r"is damaged|cannot be read"):
        restore()


def test_a_photo_that_came_and_was_erased_after_the_backup_cannot_come_back(plants, backup, restore, tmp_path):
    backups.backup(plants.stores, backup, quietly)
    folder = lay_out(tmp_path / "photos", {"mint/1.jpg": 1})
    plants.import_folder(folder)
    photo = plants.observations()[0].public_id
    plants.as_("admin").delete(f"observations/{photo}", params={"erase": True}).raise_for_status()
    restored = restore()
    assert [row.reason for row in restored.import_folder(folder).skipped] == ["its contributor had this photo erased"]
