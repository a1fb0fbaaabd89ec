"""Whether a rollout should wait, widen or halt: pure decisions from what devices have reported."""

from dataclasses import dataclass
from datetime import timedelta

from ratoon.settings import Settings

# One odd phone is no reason to halt, unless it is the whole fleet.
MIN_FAILURES = 2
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


def why_halt(reports: Reports, settings: Settings) -> str | None:
    tried = reports.running + reports.failed
    enough = reports.failed >= max(min(MIN_FAILURES, reports.devices), 1)
    if enough and reports.failed > settings.rollout_failure_share * tried:
        return f"it failed on {reports.failed} of the {tried} devices that tried it"
    return None


def is_stage_over(percent: int, elapsed: timedelta, reports: Reports, settings: Settings) -> bool:
    length = timedelta(hours=settings.rollout_stage_hours)
    reached = reports.canaries + (reports.devices - reports.canaries) * percent / 100
    is_proven = reports.running >= min(ENOUGH_DEVICES, reached / 2)
    return elapsed >= (length if is_proven else SILENCE * length)
