"""What every gate's verdict has, whatever the task."""

import math
from dataclasses import dataclass
from typing import Literal

from ratoon.settings import Settings

# A loss counts once it is this many standard errors beyond what is allowed.
STANDARD_ERRORS = 2.0
# Scales what is added to that against the best release, for its luck.
LUCK = 0.4

Outcome = Literal["passed", "failed", "held", "untested"]


@dataclass(frozen=True)
class Check:
    name: str
    outcome: Outcome
    detail: str
    # Whether a loss is beyond what chance would explain.
    significant: bool = False


@dataclass(frozen=True)
class Decision:
    passed: bool
    # Nothing failed, but an admin has to decide.
    held: bool
    reasons: list[str]
    rule: str
    photos: int
    incumbent_version: int | None
    best_version: int | None
    checks: list[Check]


def standard_errors_against_best(picked_from: int) -> float:
    """How many standard errors a candidate may be behind the best release, which beat this many, itself included.

    The best of many equally good releases owes its lead to luck, and would block its successors. That lead
    grows as the root of the logarithm of how many it was picked from. The allowance depends on the best release alone,
    so it does not widen as worse releases follow, and losses cannot add up.
    """
    return STANDARD_ERRORS + LUCK * math.sqrt(math.log2(picked_from))


def first_failed(checks: list[Check]) -> Check:
    """Of one check that was made against several releases, the result to report."""
    return next((check for check in checks if check.outcome == "failed"), checks[0])


def decide(checks: list[Check], settings: Settings, photos: int, incumbent: int, best: int) -> Decision:
    outcomes = {check.outcome for check in checks}
    return Decision(
        passed=not outcomes & {"failed", "held"},
        held="held" in outcomes and "failed" not in outcomes,
        reasons=[check.detail for check in checks if check.outcome in ("failed", "held")],
        rule=settings.gate_rule,
        photos=photos,
        incumbent_version=incumbent or None,
        best_version=best or None,
        checks=checks,
    )


def of_file(size: int, was_reverted: bool, settings: Settings) -> list[Check]:
    checks = [Check("reverted", "held", "this very file was released before, and rolled back")] * was_reverted
    if budget := settings.size_budget_mb:
        detail = f"the file has {size / 1e6:.2f} MB, and size_budget_mb is {budget:g}"
        checks.append(Check("size", "passed" if size <= budget * 1e6 else "failed", detail))
    return checks
