"""The verdict on a candidate: a pure function of what each exported file answered on the same holdout photos."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import NDArray

from ratoon.readiness import CHANCE_LEVEL
from ratoon.settings import Settings
from ratoon_trainer import metrics
from ratoon_trainer.classifying import consistency
from ratoon_trainer.classifying.consistency import Finding
from ratoon_trainer.metrics import Accuracy, Mask
from ratoon_trainer.scoring import Answers
from ratoon_trainer.verdict import (
    STANDARD_ERRORS,
    Check,
    Decision,
    decide,
    first_failed,
    of_file,
    standard_errors_against_best,
)

MIN_PHOTOS = 30
# Standard errors are counted from this loss on a part of the holdout, or the parts' false alarms would add up.
NEGLIGIBLE_LOSS = 0.01
# Wrong labels reach the holdout too, and enough of them would make a model that learnt them look better.
# So a candidate is also held to the photos that were verified before the incumbent was released.
ESTABLISHED_LOSS = 0.05
# Five photos, all lost, are the fewest that can be a significant loss.
MIN_ESTABLISHED = 5
# A loss that a small holdout cannot prove, of this many photos and this many times what is allowed, is refused too.
GROSS_PHOTOS, GROSS_FACTOR = 3, 4
CONFIDENT = 0.5
SHOWN = 5


@dataclass(frozen=True)
class Evidence:
    truth: NDArray[np.int64]
    candidate: Answers
    # The incumbent and the best release, by version.
    releases: Mapping[int, Answers]
    # The taxa that the incumbent can name.
    known: Sequence[int]
    established: Mask
    field: Mask
    # Training photos of each taxon.
    sizes: Mapping[int, int]
    toxic: Sequence[int] = ()
    # Names that an adopted incumbent knows, and that the candidate has no photos of.
    dropped: Sequence[str] = ()
    was_reverted: bool = False
    # How many models had been released by the time of the best one, itself included.
    best_picked_from: int = 1
    # The taxa that the candidate adds, and its bytes.
    added: Sequence[int] = ()
    size: int = 0
    # What comparing single classes with earlier releases found; None if there was nothing to compare.
    findings: Sequence[Finding] | None = None


@dataclass(frozen=True)
class Part:
    """Some of the classes, on their own holdout photos. Accuracies are None where there are none."""

    classes: int
    photos: int
    top1: float | None
    incumbent_top1: float | None


@dataclass(frozen=True)
class Verdict(Accuracy, Decision):
    # The share of photos that the incumbent gets right and the candidate does not.
    newly_wrong: float | None
    incumbent_top1: float | None
    best_top1: float | None
    old_classes: Part
    new_classes: Part
    # `[taxon, photos]` for the largest net changes, and `[taxon, taken for, photos]` for the commonest errors.
    improved: list[list[int]]
    regressed: list[list[int]]
    confused: list[list[int]]


def judge(evidence: Evidence, settings: Settings) -> Verdict:
    ours = evidence.candidate.best == evidence.truth
    right = {version: answers.best == evidence.truth for version, answers in evidence.releases.items()}
    top1 = {version: float(mask.mean()) for version, mask in right.items()}
    incumbent = max(top1, default=0)
    best = max(top1, key=lambda version: (top1[version], version), default=0)
    old, new = (np.isin(evidence.truth, taxa) for taxa in (evidence.known, evidence.added))
    if incumbent:
        pair = (ours, right[incumbent])
        # New classes take some photos from old ones, and `old` judges that.
        like_for_like = (evidence.candidate.best_among(evidence.known) == evidence.truth, right[incumbent])
        checks = [
            _keeps_up(ours, right, incumbent, best, evidence.best_picked_from, settings),
            _no_loss("established", evidence.established, *like_for_like, MIN_ESTABLISHED, ESTABLISHED_LOSS),
            _no_loss("rare", _of_rarer_classes(evidence), *pair),
            _no_loss("field", evidence.field, *pair),
        ]
        if evidence.findings is not None:
            checks += consistency.checks(evidence.findings)
        if evidence.added:
            checks.append(_no_loss("old", old, *pair, MIN_ESTABLISHED, settings.gate_old_class_loss))
    else:
        checks = [_beats_chance(ours, evidence.truth)]
    checks += of_file(evidence.size, evidence.was_reverted, settings)
    if evidence.dropped:
        detail = (
            f"it lacks {len(evidence.dropped)} classes that the adopted model knows, such as {evidence.dropped[0]!r}"
        )
        checks.append(Check("classes", "failed", detail))
    checks.append(_no_new_danger(evidence, evidence.releases.get(incumbent)))
    before = right.get(incumbent, ours)
    gained, lost = (Counter(evidence.truth[mask].tolist()) for mask in (ours & ~before, before & ~ours))
    errors = Counter(zip(evidence.truth[~ours].tolist(), evidence.candidate.best[~ours].tolist(), strict=True))
    return Verdict(
        **asdict(metrics.accuracy(evidence.candidate.ranked, evidence.truth)),
        **vars(decide(checks, settings, len(ours), incumbent, best)),
        newly_wrong=float((right[incumbent] & ~ours).mean()) if incumbent else None,
        incumbent_top1=top1.get(incumbent),
        best_top1=top1.get(best),
        old_classes=_part(evidence.known, old, ours, right.get(incumbent)),
        new_classes=_part(evidence.added, new, ours, right.get(incumbent)),
        improved=[[taxon, photos] for taxon, photos in (gained - lost).most_common(SHOWN)],
        regressed=[[taxon, photos] for taxon, photos in (lost - gained).most_common(SHOWN)],
        confused=[[*pair, photos] for pair, photos in errors.most_common(SHOWN)],
    )


def _part(taxa: Sequence[int], among: Mask, ours: Mask, theirs: Mask | None) -> Part:
    top1, before = (float(one[among].mean()) if one is not None and among.any() else None for one in (ours, theirs))
    return Part(len(set(taxa)), int(among.sum()), top1, before)


def _beats_chance(ours: Mask, truth: NDArray[np.int64]) -> Check:
    chance = np.unique(truth, return_counts=True)[1].max() / len(truth)
    passed = metrics.at_least(int(ours.sum()), len(ours), chance) <= CHANCE_LEVEL
    verb = "clearly beats" if passed else "does not clearly beat"
    detail = f"{ours.sum()} right of {len(ours)} {verb} always naming the commonest class ({chance:.1%})"
    return Check("chance", "passed" if passed else "failed", detail)


def _keeps_up(
    ours: Mask, right: Mapping[int, Mask], incumbent: int, best: int, picked_from: int, settings: Settings
) -> Check:
    """Holds top-1 to the incumbent's, and to the best release's so that small losses cannot add up."""
    if settings.gate_rule == "meets_incumbent":
        return _meets(ours, incumbent, right[incumbent])
    bars = [(incumbent, STANDARD_ERRORS)]
    # To refuse what is no worse than the incumbent would only keep devices further from the best.
    if best != incumbent and ours.sum() < right[incumbent].sum():
        bars.insert(0, (best, standard_errors_against_best(picked_from)))
    tolerance = settings.gate_tolerance
    return first_failed([_near(ours, version, right[version], tolerance, errors) for version, errors in bars])


def _meets(ours: Mask, version: int, theirs: Mask) -> Check:
    detail = f"top-1 is {ours.mean():.1%} against version {version}'s {theirs.mean():.1%}, and may be 0.0% lower"
    return Check("top1", "passed" if ours.sum() >= theirs.sum() else "failed", detail, _compare(ours, theirs)[2])


def _near(ours: Mask, version: int, theirs: Mask, tolerance: float, standard_errors: float) -> Check:
    margin = tolerance + standard_errors * _standard_error(ours, theirs)
    has_failed = bool(theirs.mean() - ours.mean() > margin + 1e-9)
    detail = (
        f"top-1 is {ours.mean():.1%} against version {version}'s {theirs.mean():.1%},"
        f" and may be {margin:.1%} lower on {len(ours)} photos"
    )
    return Check("top1", "failed" if has_failed else "passed", detail, significant=has_failed)


def _no_loss(name: str, among: Mask, ours: Mask, theirs: Mask, least: int = MIN_PHOTOS, allowed: float = 0) -> Check:
    if (photos := int(among.sum())) < least:
        return Check(name, "untested", f"{photos} {name} holdout photos are fewer than the {least} that it takes")
    lost, gained, significant = _compare(ours[among], theirs[among])
    detail = f"of {photos} {name} holdout photos, it loses {lost} that the incumbent gets right, and gains {gained}"
    is_gross = name == "old" and lost - gained >= max(GROSS_PHOTOS, GROSS_FACTOR * allowed * photos)
    has_failed = is_gross or (significant and lost - gained > allowed * photos)
    return Check(name, "failed" if has_failed else "passed", detail, significant)


def _compare(ours: Mask, theirs: Mask) -> tuple[int, int, bool]:
    """Photos lost, photos gained, and whether the loss is significant."""
    lost, gained = int((theirs & ~ours).sum()), int((ours & ~theirs).sum())
    return lost, gained, (lost - gained) / len(ours) > NEGLIGIBLE_LOSS + STANDARD_ERRORS * _standard_error(ours, theirs)


def _standard_error(ours: Mask, theirs: Mask) -> float:
    """The standard error of the difference in accuracy between two equally good models, as in McNemar's test."""
    return math.sqrt((ours != theirs).sum()) / len(ours)


def _of_rarer_classes(evidence: Evidence) -> Mask:
    """Classes with fewer training photos than the mean, which in a long tail is most of them."""
    mean = np.mean(list(evidence.sizes.values()))
    return np.array([0 < evidence.sizes.get(taxon, 0) < mean for taxon in evidence.truth.tolist()])


def _no_new_danger(evidence: Evidence, incumbent: Answers | None) -> Check:
    toxic = np.isin(evidence.truth, evidence.toxic)
    if not toxic.any():
        return Check("toxic", "untested", "the holdout has no photo of a species that is marked toxic")

    def dangerous(answers: Answers) -> Mask:
        return toxic & ~np.isin(answers.best, evidence.toxic) & (answers.confidence >= CONFIDENT) & ~answers.warned

    new = int((dangerous(evidence.candidate) & ~(dangerous(incumbent) if incumbent else ~toxic)).sum())
    detail = f"of {toxic.sum()} photos of toxic species, it newly takes {new} for another, confidently and unwarned"
    return Check("toxic", "held" if new else "passed", detail)
