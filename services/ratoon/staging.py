"""Whether a rollout should wait, widen or halt: pure decisions from what devices have reported."""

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


@dataclass(frozen=True)
class Reports:
    """Of devices seen recently. Only one that has run a version counts as running it."""

    devices: int
    canaries: int
    running: int
    failed: int


def stages(reports: Reports, settings: Settings) -> list[int]:
    """Percentages; 0 is the canary channel alone. A share of a small fleet is too few to learn from."""
    return [0] * bool(reports.canaries) + (settings.rollout_stages if reports.devices >= settings.rollout_fleet else [])


def why_halt(percent: int, reports: Reports, settings: Settings) -> str | None:
    """The share has to be over the threshold beyond chance, since it is looked at again with every report."""
    tried = reports.running + reports.failed
    enough = reports.failed >= max(min(MIN_FAILURES, _reached(percent, reports)), 1)
    if enough and lower_bound(reports.failed / tried, tried, CERTAINTY) > settings.rollout_failure_share:
        return f"it failed on {reports.failed} of the {tried} devices that tried it"
    return None


def is_stage_over(percent: int, elapsed: timedelta, reports: Reports, settings: Settings) -> bool:
    length = timedelta(hours=settings.rollout_stage_hours)
    is_proven = reports.running >= min(ENOUGH_DEVICES, _reached(percent, reports) / 2)
    return elapsed >= (length if is_proven else SILENCE * length)


def _reached(percent: int, reports: Reports) -> float:
    return reports.canaries + (reports.devices - reports.canaries) * percent / 100
