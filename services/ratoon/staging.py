"""Whether a rollout should wait, widen or halt: pure decisions from what devices have reported.

Anyone with the app can enrol devices and report what they like. So only devices with standing can revert a release,
and all that strangers' reports can do is to keep a rollout from widening for a while. Little is lost by that: a
device on which a release fails keeps the model that it had.
"""

from dataclasses import dataclass
from datetime import timedelta

from ratoon.bounds import lower_bound
from ratoon.settings import Settings

# One odd phone is no reason to halt, unless it is all that the release reaches.
MIN_FAILURES = 2
# In standard errors: 99%, one-sided.
CERTAINTY = 2.33
# A stage is proven by this many devices, or by half of those that it reaches if that is fewer.
ENOUGH_DEVICES = 20
# A stage that its devices stay silent in ends after this many times its length.
SILENCE = 3
# Strangers' reports add no more than this to a stage, so they cannot keep releases from a project that nobody attends.
HOLD = timedelta(days=7)


@dataclass(frozen=True)
class Reports:
    """Of devices seen recently. Only one that has run a version counts as running it."""

    devices: int
    # Only those with standing.
    canaries: int
    running: int
    failed: int
    # The same for contributors with standing, each of whom counts once however many devices they have.
    running_with_standing: int = 0
    failed_with_standing: int = 0
    # The devices with an operator's token on which it failed.
    failed_for_operator: int = 0


def stages(reports: Reports, settings: Settings) -> list[int]:
    """Percentages; 0 is the canary channel alone. A share of a small fleet is too few to learn from."""
    canary_stage = [0] if reports.canaries else []
    return canary_stage + (settings.rollout_stages if reports.devices >= settings.rollout_fleet else [])


def why_hold(percent: int, reports: Reports, settings: Settings) -> str | None:
    """Says so if too many devices, whoever they belong to, report that the release failed."""
    enough = reports.failed >= _least_failures(percent, reports)
    if enough and _is_too_many(reports.failed, reports.running, settings):
        return f"it failed on {reports.failed} of the {reports.running + reports.failed} devices that tried it"
    return None


def why_revert(percent: int, reports: Reports, settings: Settings) -> str | None:
    """Says so if too many devices report that the release failed, and those with standing bear them out."""
    # One report is enough only from the operator's own device.
    least = _least_failures(percent, reports) if reports.failed_for_operator else MIN_FAILURES
    if reports.failed_with_standing < least:
        return None
    if not _is_too_many(reports.failed_with_standing, reports.running_with_standing, settings):
        return None
    return why_hold(percent, reports, settings)


def is_stage_over(percent: int, elapsed: timedelta, reports: Reports, settings: Settings, *, is_held: bool) -> bool:
    length = timedelta(hours=settings.rollout_stage_hours)
    is_proven = reports.running >= min(ENOUGH_DEVICES, _reached(percent, reports) / 2)
    wait = length if is_proven else SILENCE * length
    return elapsed >= (wait + HOLD if is_held else wait)


def _is_too_many(failed: int, running: int, settings: Settings) -> bool:
    """The share has to be over the threshold beyond chance, since it is looked at again with every report."""
    return lower_bound(failed / (failed + running), failed + running, CERTAINTY) > settings.rollout_failure_share


def _least_failures(percent: int, reports: Reports) -> float:
    return max(min(MIN_FAILURES, _reached(percent, reports)), 1)


def _reached(percent: int, reports: Reports) -> float:
    return reports.canaries + (reports.devices - reports.canaries) * percent / 100
