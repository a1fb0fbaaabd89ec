"""The verdict on a candidate that counts: a pure function of what each file estimated on the same holdout photos."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.stats import wilcoxon

from ratoon.settings import Settings
from ratoon_trainer import metrics
from ratoon_trainer.candidate import Floats
from ratoon_trainer.metrics import Errors, Mask
from ratoon_trainer.verdict import SIGNIFICANCE, Check, Decision, decide, of_file

MIN_PHOTOS = 5
# In squared leaves. Where a release is nearly perfect, a share of its error is no room at all.
SLACK = 0.05
# A rise that a few photos cannot prove is refused too, from this many times what is allowed.
GROSS_FACTOR = 4


@dataclass(frozen=True)
class Evidence:
    truth: Floats
    candidate: Floats
    # The incumbent and the best release, by version.
    releases: Mapping[int, Floats]
    domains: NDArray[np.str_]
    # The photos that were verified before the incumbent was released.
    established: Mask
    # Of the training photos.
    mean_count: float
    size: int = 0
    was_reverted: bool = False


@dataclass(frozen=True)
class Domain(Errors):
    name: str
    photos: int
    incumbent_mse: float | None


@dataclass(frozen=True)
class Verdict(Errors, Decision):
    incumbent_mse: float | None
    best_mse: float | None
    domains: list[Domain]


def judge(evidence: Evidence, settings: Settings) -> Verdict:
    truth, names = evidence.truth, np.unique(evidence.domains).tolist()
    ours = metrics.squared_errors(evidence.candidate, truth)
    theirs = {version: metrics.squared_errors(estimates, truth) for version, estimates in evidence.releases.items()}
    mse = {version: float(errors.mean()) for version, errors in theirs.items()}
    incumbent, best = max(mse, default=0), min(mse, key=lambda version: (mse[version], -version), default=0)
    if incumbent:
        is_near_best = settings.gate_rule == "near_best"
        rival, most = (
            (best, (1 + settings.gate_tolerance) * mse[best] + SLACK) if is_near_best else (incumbent, mse[incumbent])
        )
        detail = f"the MSE is {ours.mean():.2f} against version {rival}'s {mse[rival]:.2f}, and may be {most:.2f}"
        checks = [Check("mse", "passed" if ours.mean() <= most else "failed", detail, _is_worse(ours, theirs[rival]))]
        parts = [("established", "established holdout photos", evidence.established)]
        parts += [("domain", f"holdout photos of the domain {name!r}", evidence.domains == name) for name in names]
        checks += [_no_rise(*part, ours, theirs[incumbent], settings.gate_domain_rise) for part in parts]
    else:
        guessing = float(np.mean((truth - evidence.mean_count) ** 2))
        detail = f"the MSE is {ours.mean():.2f}, and always saying the mean count gives {guessing:.2f}"
        checks = [Check("chance", "passed" if ours.mean() < guessing else "failed", detail)]
    checks += of_file(evidence.size, evidence.was_reverted, settings)

    def domain(name: str, among: Mask) -> Domain:
        before = float(theirs[incumbent][among].mean()) if incumbent else None
        return Domain(
            **asdict(metrics.errors(evidence.candidate[among], truth[among])),
            name=name,
            photos=int(among.sum()),
            incumbent_mse=before,
        )

    return Verdict(
        **vars(decide(checks, settings, len(truth), incumbent, best)),
        **asdict(metrics.errors(evidence.candidate, truth)),
        incumbent_mse=mse.get(incumbent),
        best_mse=mse.get(best),
        domains=[domain(name, evidence.domains == name) for name in names],
    )


def _no_rise(name: str, what: str, among: Mask, ours: Floats, theirs: Floats, share: float) -> Check:
    if (photos := int(among.sum())) < MIN_PHOTOS:
        return Check(name, "untested", f"{photos} {what} are fewer than the {MIN_PHOTOS} that it takes")
    ours, theirs = ours[among], theirs[among]
    rise, allowed, significant = ours.mean() - theirs.mean(), share * theirs.mean() + SLACK, _is_worse(ours, theirs)
    has_failed = rise > (1 if significant else GROSS_FACTOR) * allowed
    detail = f"on {photos} {what}, the MSE is {ours.mean():.2f} against the incumbent's {theirs.mean():.2f}"
    return Check(name, "failed" if has_failed else "passed", detail, significant)


def _is_worse(ours: Floats, theirs: Floats) -> bool:
    return bool((ours > theirs).any() and wilcoxon(ours - theirs, alternative="greater").pvalue < SIGNIFICANCE)
