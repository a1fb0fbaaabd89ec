"""The verdict on a candidate that counts: a pure function of what each file estimated on the same holdout photos."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.stats import norm, wilcoxon

from ratoon.settings import Settings
from ratoon_trainer import metrics
from ratoon_trainer.candidate import Floats
from ratoon_trainer.metrics import Errors, Mask
from ratoon_trainer.verdict import Check, Decision, decide, first_failed, of_file, standard_errors_against_best

MIN_PHOTOS = 5
# For a rise over the incumbent's error. The domains share it, so that their false alarms do not add up.
SIGNIFICANCE = 0.005
# In squared leaves. Where a release is nearly perfect, a share of its error is no room at all.
SLACK = 0.05
# A rise that a few photos cannot prove is refused too, from this many times what is allowed.
GROSS_FACTOR = 4
# Under this many photos, that factor grows in proportion.
GROSS_PHOTOS = 20
# The same for the whole holdout, as a share of the release's MSE.
GROSS_RISE = 3


@dataclass(frozen=True)
class Earlier:
    """What the candidate and an earlier release estimate on some of that release's training photos."""

    version: int
    # On the holdout, when it was released.
    release_mse: float
    truth: Floats
    candidate: Floats
    release: Floats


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
    # How many models had been released by the time of the best one, itself included.
    best_picked_from: int = 1
    # Against the incumbent, and the earlier releases that the gate looks back to.
    earlier: Sequence[Earlier] = ()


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
        checks = [_keeps_up(ours, theirs, incumbent, best, evidence.best_picked_from, settings)]
        no_rise = partial(_no_rise, ours=ours, theirs=theirs[incumbent], share=settings.gate_domain_rise)
        checks.append(no_rise("established", "established holdout photos", evidence.established, SIGNIFICANCE))
        for name in names:
            what = f"holdout photos of the domain {name!r}"
            checks.append(no_rise("domain", what, evidence.domains == name, SIGNIFICANCE / len(names)))
        if evidence.earlier:
            checks.append(first_failed([_remembers(earlier, settings) for earlier in evidence.earlier]))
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


def _keeps_up(
    ours: Floats, theirs: Mapping[int, Floats], incumbent: int, best: int, picked_from: int, settings: Settings
) -> Check:
    """Holds the MSE to the incumbent's, and to the best release's so that small rises cannot add up."""
    if settings.gate_rule == "meets_incumbent":
        most = theirs[incumbent].mean()
        detail = f"the MSE is {ours.mean():.2f} against version {incumbent}'s {most:.2f}, and may be {most:.2f}"
        significant = _is_worse(ours, theirs[incumbent], SIGNIFICANCE)
        return Check("mse", "passed" if ours.mean() <= most else "failed", detail, significant)
    bars = [(incumbent, SIGNIFICANCE)]
    # To refuse what is better than the incumbent would only keep devices further from the best.
    if best != incumbent and ours.mean() >= theirs[incumbent].mean():
        bars.insert(0, (best, SIGNIFICANCE * _stricter_against(picked_from)))
    return first_failed([_near(ours, version, theirs[version], level, settings) for version, level in bars])


def _stricter_against(picked_from: int) -> float:
    """The factor by which the best release's luck lowers the significance level."""
    return float(norm.sf(standard_errors_against_best(picked_from)) / norm.sf(standard_errors_against_best(1)))


def _near(ours: Floats, version: int, theirs: Floats, level: float, settings: Settings) -> Check:
    significant = _is_worse(ours, theirs, level)
    share = settings.gate_tolerance if significant else max(settings.gate_tolerance, GROSS_RISE)
    most = (1 + share) * theirs.mean() + SLACK
    detail = (
        f"the MSE is {ours.mean():.2f} against version {version}'s {theirs.mean():.2f},"
        f" and may be {most:.2f} on these {len(ours)} photos"
    )
    return Check("mse", "passed" if ours.mean() <= most else "failed", detail, significant)


def _no_rise(name: str, what: str, among: Mask, level: float, ours: Floats, theirs: Floats, share: float) -> Check:
    if (photos := int(among.sum())) < MIN_PHOTOS:
        return Check(name, "untested", f"{photos} {what} are fewer than the {MIN_PHOTOS} that it takes")
    ours, theirs = ours[among], theirs[among]
    significant = _is_worse(ours, theirs, level)
    # The fewer the photos, the further chance can take their mean.
    factor = 1 if significant else GROSS_FACTOR * max(1, GROSS_PHOTOS / photos)
    has_failed = ours.mean() - theirs.mean() > factor * (share * theirs.mean() + SLACK)
    detail = f"on {photos} {what}, the MSE is {ours.mean():.2f} against the incumbent's {theirs.mean():.2f}"
    return Check(name, "failed" if has_failed else "passed", detail, significant)


def _remembers(earlier: Earlier, settings: Settings) -> Check:
    """Wrong counts reach the holdout too, and a small project has too few established photos to outvote them.

    A release does better on its own training photos than it deserves, so the bar is at least its holdout MSE.
    """
    if (photos := len(earlier.truth)) < MIN_PHOTOS:
        return Check("earlier", "untested", f"{photos} earlier photos are fewer than the {MIN_PHOTOS} that it takes")
    ours, theirs = (metrics.squared_errors(found, earlier.truth) for found in (earlier.candidate, earlier.release))
    usual = max(float(theirs.mean()), earlier.release_mse)
    most = usual + GROSS_FACTOR * (settings.gate_domain_rise * usual + SLACK)
    significant = _is_worse(ours, theirs, SIGNIFICANCE)
    detail = (
        f"on {photos} photos that version {earlier.version} was trained on,"
        f" the MSE is {ours.mean():.2f} and may be {most:.2f}"
    )
    return Check("earlier", "failed" if significant and ours.mean() > most else "passed", detail, significant)


def _is_worse(ours: Floats, theirs: Floats, level: float) -> bool:
    return bool((ours > theirs).any() and wilcoxon(ours - theirs, alternative="greater").pvalue < level)
