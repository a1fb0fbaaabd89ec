from datetime import timedelta

import pytest
from sqlalchemy import update

from ratoon import staging
from ratoon.settings import Settings
from ratoon.staging import Reports
from ratoon.tables import Contributor
from ratoon_edge.clock import system_clock
from ratoon_edge.device import Device
from ratoon_edge.model import Model
from ratoon_sim import synthetic
from ratoon_sim.clock import SimulatedClock
from ratoon_sim.fleet import Fleet
from ratoon_sim.link import Profile
from ratoon_trainer.execution import train_now
from tests.harness import Meddler, Miscalculating, latest, ratoon, ratoon_json

DAY = timedelta(days=1)
PERFECT = Profile(offline_hours=1e-9, online_hours=1e6, wifi_share=1, drop=0, lost_reply=0)


@pytest.mark.parametrize(
    ("devices", "canaries", "stages"), [(0, 0, []), (49, 0, []), (3, 1, [0]), (50, 0, [5, 25]), (50, 2, [0, 5, 25])]
)
def test_stages_fit_the_fleet(devices, canaries, stages):
    assert staging.stages(Reports(devices, canaries, 0, 0), Settings()) == stages


@pytest.mark.parametrize(
    ("devices", "running", "failed", "halts"),
    [
        (1000, 3, 1, False),
        (1000, 3, 2, True),
        (20, 18, 2, False),
        (1000, 180, 20, True),
        (1, 0, 1, True),
        (0, 0, 0, False),
    ],
)
def test_the_failure_threshold(devices, running, failed, halts):
    assert bool(staging.why_hold(100, Reports(devices, 0, running, failed), Settings())) == halts


@pytest.mark.parametrize(
    ("reports", "reverts"),
    [
        (Reports(30, 1, running=0, failed=1, failed_with_standing=1, failed_for_operator=1), True),
        (Reports(30, 1, running=0, failed=1, failed_with_standing=1), False),
        (Reports(30, 2, running=0, failed=2, failed_with_standing=2), True),
        (Reports(30, 2, running=0, failed=25, failed_with_standing=1), False),
        (Reports(99, 2, running=40, failed=50, running_with_standing=40, failed_with_standing=2), False),
        (Reports(99, 2, running=90, failed=2, failed_with_standing=2), False),
    ],
)
def test_a_revert_takes_two_contributors_with_standing_or_the_operators_only_canary(reports, reverts):
    assert bool(staging.why_revert(0, reports, Settings())) == reverts


@pytest.mark.parametrize(
    ("hours", "running", "over"), [(23, 50, False), (24, 20, True), (71, 19, False), (72, 0, True)]
)
def test_a_stage_needs_time_and_evidence_but_silence_cannot_stall_it(hours, running, over):
    reports = Reports(1000, 0, running, 0)
    assert staging.is_stage_over(5, timedelta(hours=hours), reports, Settings(), is_held=False) == over


@pytest.fixture
def fleet(released, tmp_path):
    """Sixty devices on version 1. Those in `fleet.broken` miscalculate from now on."""
    released.stores.clock = clock = SimulatedClock(system_clock())
    released.set(rollout_stages=[20, 50], k=100)
    broken = set()

    def load(number):
        return lambda content: (Miscalculating if number in broken else Model)(content)

    fleet = Fleet(tmp_path / "fleet", released.url, released.token("enrol"), 60, 1, [PERFECT], clock, load)
    fleet.broken = broken
    fleet.tick(DAY)
    assert fleet.on_version(1) == 60
    give_standing(released)
    return fleet


def give_standing(released):
    """As if an expert had upheld a label of each contributor so far."""
    with released.stores.database.write() as session:
        session.execute(update(Contributor).values(right=1))


def days(released, fleet, count, version):
    """How many devices run the version after each day."""
    counts = []
    for _ in range(count):
        fleet.tick(DAY)
        counts.append(fleet.on_version(version))
        released.sweep()
    return counts


def test_a_release_widens_by_stages_while_the_manifest_names_the_stable_one(released, fleet):
    released.release()
    assert (released.manifest()["version"], released.manifest()["rollout"]["version"]) == (1, 2)
    first, second, third = days(released, fleet, 3, version=2)
    assert 5 <= first <= 20 < second <= 40 < third == 60
    assert (released.manifest()["version"], "rollout" in released.manifest()) == (2, False)


def test_a_release_that_fails_its_self_test_on_some_devices_is_reverted_with_no_operator(released, fleet):
    released.set(triage=False)
    fleet.broken.update(range(0, 60, 3))
    released.release()
    counts = days(released, fleet, 5, version=2)
    assert (0 < max(counts) < 30, fleet.on_version(1)) == (True, 60)
    assert "a job of the cleanup lane is waiting" in released.status().warnings[0]
    assert released.work() == []
    assert "version 2 was rolled back to 1: it failed on" in released.status().warnings[0]

    fleet.broken.clear()
    assert (released.release(), latest(released).parent) == (3, 1)
    assert days(released, fleet, 3, version=3)[-1] == 60


def test_a_small_fleet_gets_a_release_at_once_and_is_watched_all_the_same(released, fleet):
    released.set(rollout_fleet=100)
    fleet.broken.update(range(10))
    released.release()
    assert days(released, fleet, 3, version=2) == [50, 0, 0]


def test_a_few_failures_do_not_revert_a_stable_release_as_the_fleet_moves_on(released, fleet):
    released.set(rollout_fleet=100)
    fleet.broken.update(range(5))
    released.release()
    assert days(released, fleet, 2, version=2) == [55, 55]
    released.set(rollout_fleet=50, rollout_stages=[90])
    released.release()
    fleet.devices = fleet.devices[5:]
    assert days(released, fleet, 3, version=3)[-1] == 55


def test_a_rollback_cancels_the_runs_that_build_on_what_it_reverts(released):
    released.release()
    released.as_("admin").post("runs")
    released.as_("admin").post("rollout/rollback")
    assert (released.work(), released.status().runs[0].state) == ([], "cancelled")


def test_a_silent_fleet_does_not_stall_a_rollout(released, fleet):
    released.release()
    for _ in range(2):
        fleet.clock.advance(3 * DAY)
        released.sweep()
    assert released.manifest()["version"] == 2


def test_a_newer_release_waits_so_that_no_device_steps_back(released, fleet):
    released.release()
    fleet.tick(DAY)
    released.release()
    assert ratoon_json("rollout", "show", "plants")["waiting"] == 3
    for _ in range(6):
        before = [device.version for device in fleet.devices]
        days(released, fleet, 1, version=3)
        assert all(device.version >= version for device, version in zip(fleet.devices, before, strict=True))
    assert fleet.on_version(3) == 60


def test_pausing_holds_a_rollout_where_it_is_and_promoting_ends_it(released, fleet):
    released.release()
    fleet.tick(DAY, share=0.5)
    reached = fleet.on_version(2)
    assert released.as_("admin").post("rollout/pause").json()["rollout"]["paused"]
    released.sweep()
    assert days(released, fleet, 4, version=2) == [reached] * 4
    assert "version 2 to 20% and canaries, paused" in ratoon("rollout", "show", "plants").stdout
    assert released.as_("admin").post("rollout/promote").json()["stable"] == 2
    released.sweep()
    assert days(released, fleet, 1, version=2) == [60]


def test_canaries_go_first(released, tmp_path):
    canary, other = (
        Device(tmp_path / channel, released.url, token=released.token("device"), channel=channel)
        for channel in ("canary", "stable")
    )
    for _ in range(2):
        assert [canary.sync().errors, other.sync().errors] == [[], []]
        released.release()
    assert (canary.version, other.version) == (2, 1)


def test_a_rollback_is_a_newer_manifest_that_names_an_older_model_and_is_not_undone(released, tmp_path):
    wire = Meddler()
    device = Device(tmp_path / "device", released.url, token=released.token("device"), transport=wire)
    device.sync()
    released.verify(0, range(100, 120))
    released.work()
    device.sync()
    before = released.manifest()
    assert ratoon_json("rollout", "rollback", "plants")["stable"] == 1
    assert (released.manifest()["version"], released.manifest()["sequence"] > before["sequence"]) == (1, True)
    wire.requests.clear()
    assert (device.sync().updated, device.version, wire.downloads()) == (True, 1, [])

    again = train_now(released.stores, "plants", {})
    assert (again["released"], again["reasons"]) == (False, ["this very file was released before, and rolled back"])
    assert "no release before it" in ratoon("rollout", "rollback", "plants", check=False).stderr
    assert device.identify(synthetic.draw(0, 900)).candidates[0].label == synthetic.label(0)
