"""The gate's checks of single classes: pure functions that compare a candidate and its labels with an earlier release.

Wrong labels reach the holdout too, and a small project has too few earlier holdout photos to outvote them. So these
checks read training photos as well. A model remembers its own training photos, which cuts both ways. A release is
right about more of them than it deserves, so only a loss of most of a class counts. And a candidate can remember them
all though it has lost the class, so the labels that it learnt are checked too, on photos that the release never saw.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ratoon_trainer import metrics
from ratoon_trainer.metrics import Mask
from ratoon_trainer.scoring import Answers
from ratoon_trainer.verdict import Check, Outcome

# Many classes are tested in each run, so each test is strict. Eight photos to none are the fewest that reach this.
SIGNIFICANCE = 0.005
# A class is lost with this share of its earlier photos, or with the smaller share if one other class takes them all.
LOST_SHARE, TAKEN_SHARE = 0.8, 0.5
# A label is disputed if the release gives one other name to this many of its later photos, and to this share of them.
MIN_DISPUTED, DISPUTED_SHARE = 3, 1 / 3
# The fewest earlier photos that have to bear a release out before later labels are blamed for disagreeing with it.
MIN_WITNESSES = 5
# Labels that are disputed one way only are blamed if the other class loses this many unseen photos, and this share.
MIN_HARMED, HARMED_SHARE = 2, 0.2
# Since that harm has to be there too, the test of such a dispute can be less strict.
ONE_WAY_SIGNIFICANCE = 0.02

PASSED = {
    "earlier": "no class that was examined loses most of its earlier photos",
    "labels": "no classes that were examined have had their labels mixed up",
}


@dataclass(frozen=True)
class Comparison:
    """What the candidate and one earlier release answer on a sample of some classes' photos, from every split."""

    version: int
    is_incumbent: bool
    # The taxa that the release can name.
    known: Sequence[int]
    truth: NDArray[np.int64]
    candidate: Answers
    release: Answers
    # The photos that had their present label when the release was made, and those that were first verified after it.
    # A photo that a curator has corrected since is neither.
    earlier: Mask
    later: Mask
    # The photos that no model trains on, and those whose label a curator has confirmed after a doubt.
    unseen: Mask
    confirmed: Mask
    # How many of all the release's photos there are for each pair of its label then and its label now.
    relabelled: Mapping[tuple[int, int], int]


@dataclass(frozen=True)
class Finding:
    check: str
    outcome: Outcome
    detail: str
    # The release that it was found against, and the taxa whose labels are in question.
    version: int
    taxa: Sequence[int]


def examine(comparison: Comparison, names: Mapping[int, str]) -> list[Finding]:
    """Finds the classes that the candidate has lost, and those whose labels have been mixed up."""
    disputed = _disputed_labels(comparison)
    return [
        *_lost_classes(comparison, disputed, names),
        *_traded_in_later_photos(comparison, disputed, names),
        *_filed_under_another(comparison, disputed, names),
        *_traded_by_relabelling(comparison, names),
    ]


def checks(findings: Sequence[Finding]) -> list[Check]:
    """One check of each name, which reports its gravest finding."""
    gravest_first, found = sorted(findings, key=lambda finding: finding.outcome != "failed"), []
    for name, passed in PASSED.items():
        if finding := next((finding for finding in gravest_first if finding.check == name), None):
            found.append(Check(name, finding.outcome, finding.detail, significant=True))
        else:
            found.append(Check(name, "passed", passed))
    return found


def _lost_classes(comparison: Comparison, disputed: Mapping[int, int], names: Mapping[int, str]) -> Iterator[Finding]:
    truth, ours = comparison.truth, comparison.candidate.best
    was_right = comparison.release.best == truth
    # A new class may fairly take many photos from its look-alike, though not nearly all.
    ours_among_known = comparison.candidate.best_among(comparison.known)
    for taxon in np.intersect1d(truth[comparison.earlier], comparison.known).tolist():
        own = comparison.earlier & (truth == taxon)
        lost, gained = own & was_right & (ours != taxon), int((own & ~was_right & (ours == taxon)).sum())
        if not _is_significant(int(lost.sum()), gained):
            continue
        rival, _ = _commonest(ours[lost])
        taken = int((lost & (ours_among_known == rival)).sum())
        is_lost = lost.sum() - gained >= LOST_SHARE * own.sum() or taken - gained > TAKEN_SHARE * own.sum()
        # Over many releases a hard class can fade honestly, so an older release also needs labels to blame.
        if is_lost and (comparison.is_incumbent or disputed.get(rival) == taxon):
            detail = (
                f"of {own.sum()} earlier photos of {names[taxon]!r}, it loses {lost.sum()} that version"
                f" {comparison.version} gets right, most often to {names[rival]!r}"
            )
            yield Finding("earlier", "failed", detail, comparison.version, [taxon, rival])


def _disputed_labels(comparison: Comparison) -> dict[int, int]:
    """For each label whose later photos the release mostly takes for one other class, that class."""
    disputed = {}
    for taxon in np.intersect1d(comparison.truth[comparison.later], comparison.known).tolist():
        answers = comparison.release.best[comparison.later & (comparison.truth == taxon)]
        answer, photos = _commonest(answers)
        if photos > (answers == taxon).sum() and photos >= max(MIN_DISPUTED, DISPUTED_SHARE * len(answers)):
            disputed[taxon] = answer
    return disputed


def _traded_in_later_photos(
    comparison: Comparison, disputed: Mapping[int, int], names: Mapping[int, str]
) -> Iterator[Finding]:
    """Photos of a new kind can make a release take one class for another, but not each of them for the other."""
    truth, theirs = comparison.truth, comparison.release.best
    for taxa in _cycles(disputed):
        later = comparison.later & np.isin(truth, taxa)
        against = sum(int((later & (truth == taxon) & (theirs == disputed[taxon])).sum()) for taxon in taxa)
        if not _is_significant(against, int((later & (theirs == truth)).sum())):
            continue
        witnesses = (comparison.earlier & np.isin(truth, taxa) & (theirs == truth)).sum()
        detail = (
            f"the labels {_listed(taxa, names)} seem to be swapped: version {comparison.version} takes {against} of"
            f" {later.sum()} photos that were verified after it for another of these"
        )
        # With no earlier photos on its side, it may be the release that has them the wrong way round.
        yield Finding("labels", "failed" if witnesses >= MIN_WITNESSES else "held", detail, comparison.version, taxa)


def _filed_under_another(
    comparison: Comparison, disputed: Mapping[int, int], names: Mapping[int, str]
) -> Iterator[Finding]:
    """Finds one class's photos that were verified as another, where the candidate then mixes the two up.

    A release that was always weak on the label explains the dispute, so it has to have done far better on the label's
    earlier photos. Honest photos of a new kind explain it too, so the other class has to come to harm.
    """
    truth, ours, theirs = comparison.truth, comparison.candidate.best, comparison.release.best
    for label, victim in disputed.items():
        before = theirs[comparison.earlier & comparison.unseen & (truth == label)]
        after = theirs[comparison.later & ~comparison.confirmed & (truth == label)]
        table = [[int((answers == taxon).sum()) for taxon in (label, victim)] for answers in (before, after)]
        own = comparison.unseen & (truth == victim)
        taken = int((own & (theirs == victim) & (ours == label)).sum())
        gained = int((own & (theirs != victim) & (ours == victim)).sum())
        is_harmed = taken - gained >= max(MIN_HARMED, HARMED_SHARE * own.sum())
        if is_harmed and _fisher_exact(table) < ONE_WAY_SIGNIFICANCE:
            detail = (
                f"photos of {names[victim]!r} seem to be labelled {names[label]!r}: version {comparison.version} says"
                f" so of {table[1][1]} of {len(after)} that were verified after it, and the candidate now takes"
                f" {taken} of {own.sum()} unseen photos of the first for the second"
            )
            yield Finding("labels", "failed", detail, comparison.version, [victim, label])


def _traded_by_relabelling(comparison: Comparison, names: Mapping[int, str]) -> Iterator[Finding]:
    """When classes trade most of their photos, nothing tells a mistake from the mending of one. An admin decides."""
    sizes = Counter[int]()
    for (then, _), photos in comparison.relabelled.items():
        sizes[then] += photos
    moved = {
        then: now
        for (then, now), photos in comparison.relabelled.items()
        if then != now and photos >= MIN_DISPUTED and 2 * photos > sizes[then]
    }
    for taxa in _cycles(moved):
        detail = (
            f"most photos of {_listed(taxa, names)} were relabelled as each other after version {comparison.version},"
            " so these names would trade places on every device"
        )
        yield Finding("labels", "held", detail, comparison.version, taxa)


def _cycles(successors: Mapping[int, int]) -> Iterator[list[int]]:
    """Each ring of taxa that lead to one another, from its lowest id."""
    for start in sorted(successors):
        path = [start]
        while (following := successors.get(path[-1], start - 1)) > start and following not in path:
            path.append(following)
        if following == start:
            yield path


def _is_significant(against: int, in_favour: int) -> bool:
    """A one-sided sign test."""
    return metrics.at_least(against, against + in_favour, 0.5) < SIGNIFICANCE


def _fisher_exact(table: Sequence[Sequence[int]]) -> float:
    """The one-sided p-value for the first row leaning more to the first column than the second row does."""
    from scipy.stats import fisher_exact  # It is slow to import, and seldom needed.

    return float(fisher_exact(table, alternative="greater").pvalue)


def _commonest(taxa: NDArray[np.int64]) -> tuple[int, int]:
    return Counter(taxa.tolist()).most_common(1)[0]


def _listed(taxa: Sequence[int], names: Mapping[int, str]) -> str:
    return " and ".join(repr(names[taxon]) for taxon in taxa)
