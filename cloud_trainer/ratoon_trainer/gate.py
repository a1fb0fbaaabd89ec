"""The verdict on a candidate: a pure function of what each exported file answered on the same holdout photos."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc

from ratoon.readiness import CHANCE_LEVEL
from ratoon.settings import Settings

Mask = NDArray[np.bool_]

# Wrong labels reach the holdout too, and enough of them would make a model that learnt them look better.
# So a candidate is also held to the photos that were verified before the incumbent was released.
ESTABLISHED_LOSS = 0.05
SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Evidence:
    truth: NDArray[np.int64]
    established: Mask
    candidate: Mask
    # For the incumbent and the best release, by version: which photos it got right.
    releases: Mapping[int, Mask]


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    detail: str


@dataclass(frozen=True)
class Verdict:
    passed: bool
    reasons: list[str]
    rule: str
    photos: int
    top1: float
    incumbent_version: int | None
    incumbent_top1: float | None
    best_version: int | None
    best_top1: float | None
    checks: list[Check]


def judge(evidence: Evidence, settings: Settings) -> Verdict:
    top1 = {version: float(right.mean()) for version, right in evidence.releases.items()}
    incumbent = max(top1, default=None)
    best = max(top1, key=lambda version: (top1[version], version), default=None)
    if incumbent is None or best is None:
        checks = [_beats_chance(evidence)]
    else:
        rival, tolerance = (best, settings.gate_tolerance) if settings.gate_rule == "near_best" else (incumbent, 0)
        checks = [_keeps_up(evidence, rival, tolerance), _keeps_established(evidence, incumbent)]
    return Verdict(
        passed=all(check.passed for check in checks),
        reasons=[check.detail for check in checks if not check.passed],
        rule=settings.gate_rule,
        photos=len(evidence.truth),
        top1=float(evidence.candidate.mean()),
        incumbent_version=incumbent,
        incumbent_top1=top1.get(incumbent or 0),
        best_version=best,
        best_top1=top1.get(best or 0),
        checks=checks,
    )


def _beats_chance(evidence: Evidence) -> Check:
    photos, right = len(evidence.truth), int(evidence.candidate.sum())
    chance = np.unique(evidence.truth, return_counts=True)[1].max() / photos
    passed = _at_least(right, photos, chance) <= CHANCE_LEVEL
    verb = "clearly beats" if passed else "does not clearly beat"
    return Check("chance", passed, f"{right} right of {photos} {verb} always naming the commonest class ({chance:.1%})")


def _keeps_up(evidence: Evidence, rival: int, tolerance: float) -> Check:
    ours, theirs = evidence.candidate.mean(), evidence.releases[rival].mean()
    detail = f"top-1 is {ours:.1%} against version {rival}'s {theirs:.1%}, and may be {tolerance:.1%} lower"
    return Check("top1", bool(ours >= theirs - tolerance - 1e-9), detail)


def _keeps_established(evidence: Evidence, incumbent: int) -> Check:
    ours, theirs = (evidence.candidate[evidence.established], evidence.releases[incumbent][evidence.established])
    lost, gained = int((theirs & ~ours).sum()), int((ours & ~theirs).sum())
    failed = lost - gained > ESTABLISHED_LOSS * len(ours) and _at_least(lost, lost + gained, 0.5) < SIGNIFICANCE
    detail = f"of {len(ours)} holdout photos verified before version {incumbent}, it loses {lost} and gains {gained}"
    return Check("established", not failed, detail)


def _at_least(successes: int, trials: int, probability: float) -> float:
    return float(bdtrc(successes - 1, trials, probability))
