"""Who can stop a release, and that an admin's action hits the release that they saw."""

import shutil
from datetime import timedelta

import pytest
from sqlalchemy import select

from ratoon.tables import Event
from ratoon_edge.device import Device
from ratoon_sim import synthetic
from tests.harness import ratoon, ratoon_json
from tests.warnings.offers import edit, offered, wait, warned

DAY = timedelta(days=1)


def enrolled(project, count):
    key = project.client(project.token("enrol"))
    return [project.client(key.post("devices").json()["token"]) for _ in range(count)]


def report(devices, running, failed=None, channel="stable"):
    headers = {"Ratoon-Model-Version": str(running), "Ratoon-Channel": channel}
    headers |= {"Ratoon-Failed-Version": str(failed), "Ratoon-Failure": "it crashed"} if failed else {}
    for device in devices:
        device.get("manifest", headers=headers).raise_for_status()


def earn_standing(project, device, number):
    photo, label = synthetic.draw(0, number), synthetic.label(0)
    project.review(device.post("observations", files={"image": photo}, data={"label": label}).json()["id"])


def state(project):
    return project.as_("admin").get("rollout").json()


def steer(project, action, **query):
    return project.as_("admin").post(f"rollout/{action}", params=query)


def told(project):
    with project.stores.database.read() as session:
        return session.scalars(select(Event.kind).where(Event.kind != "release")).all()


def test_fresh_enrolments_cannot_revert_a_release_and_the_operator_is_told_once(released):
    released.release()
    report(enrolled(released, 10), running=2)
    report(enrolled(released, 3), running=1, failed=2)
    for _ in range(2):
        released.sweep()
    assert (released.manifest()["version"], told(released)) == (2, ["failures_reported"])
    assert released.status().warnings[0].startswith("version 2 may be faulty: it failed on 3 of the 13 devices")


def test_contributors_whose_labels_were_upheld_can_revert_but_one_with_many_devices_cannot(released):
    first, second = enrolled(released, 2)
    for number, device in enumerate((first, second)):
        earn_standing(released, device, 500 + number)
    released.release()
    paired = [released.client(first.post("contributors/me/devices").json()["token"]) for _ in range(3)]
    report([first, *paired], running=1, failed=2)
    released.sweep()
    assert released.manifest()["version"] == 2
    report([second], running=1, failed=2)
    released.sweep()
    assert released.manifest()["version"] == 1


def test_reports_from_before_a_version_existed_do_not_count(released):
    report([released.as_("device", who) for who in range(3)], running=1, failed=2)
    released.release()
    released.sweep()
    assert (released.manifest()["version"], state(released)["failures"], told(released)) == (2, {}, [])


def test_a_self_declared_canary_neither_holds_up_nor_reverts_a_release(released):
    canary = enrolled(released, 1)
    report(canary, running=1, channel="canary")
    released.release()
    assert (released.manifest()["version"], "rollout" in released.manifest()) == (2, False)
    report(canary, running=1, failed=2, channel="canary")
    released.sweep()
    assert released.manifest()["version"] == 2


@pytest.fixture
def held(released):
    """Version 2 is in its first stage, and strangers say that it fails."""
    released.set(rollout_fleet=1, triage=False)
    devices = enrolled(released, 6)
    report(devices, running=1)
    released.release()
    report(devices[:3], running=2)
    report(devices[3:], running=1, failed=2)
    wait(released, 2 * DAY)
    assert (state(released)["held"], released.manifest()["rollout"]["percent"]) == (True, 5)
    return released


def test_strangers_hold_a_stage_for_a_week_at_most_and_stop_no_warning(held):
    edit(held, synthetic.label(1), toxicity="toxic")
    wait(held)
    assert [len(warned(model)) for model in offered(held).values()] == [1, 1]
    assert state(held)["held"]
    wait(held, 6 * DAY)
    assert held.manifest()["rollout"]["percent"] == 25


def test_an_admin_can_overrule_strangers(held):
    assert not steer(held, "resume").json()["held"]
    wait(held, DAY)
    assert held.manifest()["rollout"]["percent"] == 25


def test_a_second_click_on_roll_back_changes_nothing(either_database, plants, tiny, photo_folder):
    plants.set(**tiny, strategy="refit")
    plants.import_folder(photo_folder)
    assert [plants.release() for _ in range(3)] == [1, 2, 3]
    first, second = (steer(plants, "rollback", version=3) for _ in range(2))
    assert (first.json()["stable"], second.status_code, state(plants)["stable"]) == (2, 409, 2)
    assert "meant for version 3" in ratoon("rollout", "rollback", "plants", "--version", 3, check=False).stderr


@pytest.mark.parametrize("action", ["promote", "pause", "resume", "rollback"])
def test_a_stale_page_cannot_act_on_a_version_that_nobody_saw(released, action):
    report([released.as_("device")], running=1, channel="canary")
    assert [released.release() for _ in range(2)] == [2, 3]
    steer(released, "promote", version=2).raise_for_status()
    before = state(released)
    assert (steer(released, action, version=2).status_code, state(released)) == (409, before)


def test_new_names_do_not_make_a_page_stale(released):
    released.release()
    edit(released, synthetic.label(1), toxicity="toxic")
    wait(released)
    assert steer(released, "rollback", version=2).status_code == 200


def test_a_reverted_release_can_be_reinstated_once(released, tmp_path):
    device = Device(tmp_path / "device", released.url, token=released.token("device"))
    released.release()
    second = released.artifact()
    report([released.as_("device", who) for who in range(3)], running=1, failed=2)
    released.sweep()
    assert (device.sync().updated, device.version) == (True, 1)

    assert ratoon_json("rollout", "reinstate", "plants", 2)["stable"] == 3
    assert released.as_("admin").post("releases/2/reinstate").status_code == 409
    released.work()
    released.sweep()
    assert (device.sync().updated, device.version, released.artifact()) == (True, 3, second)
    assert (released.status().warnings, released.release()) == ([], 4)
    assert [steer(released, "rollback").json()["stable"] for _ in range(2)] == [3, 1]


def test_a_rollback_that_no_sweep_has_signed_says_so(released):
    released.release()
    answer = steer(released, "rollback", version=2).json()
    assert (answer["published"], answer["manifest"]["stable"]) == (False, 2)
    assert "reached no device: the manifest still offers version 2" in released.status().warnings[0]
    released.sweep()
    assert (state(released)["published"], state(released)["manifest"]["stable"]) == (True, 1)


def test_a_rollback_with_the_keys_lost_fails_and_says_what_devices_are_offered(released, monkeypatch):
    released.release()
    shutil.rmtree(released.stores.config.keys_folder())
    monkeypatch.setenv("RATOON_SWEEP_SECONDS", "0.1")
    done = ratoon("rollout", "rollback", "plants", check=False)
    assert (done.returncode, "the manifest still offers version 2" in done.stderr) == (1, True)
    assert "not published yet" in ratoon("rollout", "show", "plants").stdout
