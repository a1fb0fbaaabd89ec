"""Chooses the classes and photos on which a candidate is compared with earlier releases, at a bounded cost."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ratoon.tables import Split
from ratoon_trainer.classifying.consistency import Comparison
from ratoon_trainer.classifying.gate import Evidence
from ratoon_trainer.runs.snapshot import Row
from ratoon_trainer.scoring import Answers

MAX_CLASSES = 20
# Of each class: its oldest training photos, as many of its oldest others, and its newest of any split.
OLDEST_PHOTOS, NEWEST_PHOTOS = 12, 20
# Added to a class's holdout photos, so that one unlucky photo does not put a tiny class first.
SMOOTHING = 3


@dataclass(frozen=True)
class Reference:
    """An earlier release, with merged taxa under the ids that they have now."""

    version: int
    revision: int
    classes: Sequence[int]
    # The label that each of its observations had, by public id. An adopted model has none.
    labels: Mapping[str, int]

    def is_earlier(self, row: Row) -> bool:
        """Whether the photo had its present label when the release was made."""
        return row.revision <= self.revision or self.labels.get(row.public_id) == row.target

    def is_later(self, row: Row) -> bool:
        """Whether the photo was first verified after the release was made."""
        return row.revision > self.revision and row.public_id not in self.labels


def sample(rows: Sequence[Row], references: Sequence[Reference], evidence: Evidence) -> list[Row]:
    """The oldest and the newest photos of the classes that are likeliest to have been harmed."""
    incumbent, by_class = references[0], defaultdict[int, list[Row]](list)
    for row in rows:
        by_class[row.target].append(row)
    fresh_shares = {
        taxon: sum(row.revision > incumbent.revision for row in by_class[taxon]) / len(by_class[taxon])
        for taxon in incumbent.classes
        if taxon in evidence.sizes
    }
    confusion = _confusion(evidence, incumbent.version)
    changed = [taxon for taxon, share in fresh_shares.items() if share or taxon in confusion]
    most_confused = sorted(changed, key=lambda taxon: -confusion.get(taxon, 0))[: MAX_CLASSES // 2]
    most_fresh = sorted(changed, key=lambda taxon: -fresh_shares[taxon])

    def oldest_first(row: Row) -> tuple[int, str]:
        return sum(not reference.is_earlier(row) for reference in references), row.photo

    def newest_first(row: Row) -> tuple[int, str]:
        # All that came since the incumbent ranks alike, so that the sample is spread over a large import.
        return -min(row.revision, incumbent.revision + 1), row.photo

    chosen: dict[int, Row] = {}
    for taxon in list(dict.fromkeys(most_confused + most_fresh))[:MAX_CLASSES]:
        oldest = sorted(by_class[taxon], key=oldest_first)
        trained = [row for row in oldest if row.split == Split.TRAIN][:OLDEST_PHOTOS]
        unseen = [row for row in oldest if row.split != Split.TRAIN][:OLDEST_PHOTOS]
        newest = sorted(by_class[taxon], key=newest_first)[:NEWEST_PHOTOS]
        chosen |= {row.id: row for row in (*trained, *unseen, *newest)}
    return list(chosen.values())


def comparisons(
    rows: Sequence[Row],
    sampled: Sequence[Row],
    references: Sequence[Reference],
    ask: Callable[[Sequence[Row]], Sequence[Answers]],
) -> list[Comparison]:
    """Compares the candidate with each reference. `ask` gives the candidate's answers, and then each reference's."""
    ours, *theirs = ask(sampled)
    return [
        Comparison(
            version=reference.version,
            is_incumbent=reference is references[0],
            known=reference.classes,
            truth=np.array([row.target for row in sampled], np.int64),
            candidate=ours,
            release=answers,
            earlier=np.array([reference.is_earlier(row) for row in sampled], bool),
            later=np.array([reference.is_later(row) for row in sampled], bool),
            unseen=np.array([row.split != Split.TRAIN for row in sampled], bool),
            confirmed=np.array([row.confirmed for row in sampled], bool),
            relabelled=_relabelled(rows, reference),
        )
        for reference, answers in zip(references, theirs, strict=True)
    ]


def _relabelled(rows: Sequence[Row], reference: Reference) -> Counter[tuple[int, int]]:
    """Counts photos by their label then and now. One that a curator settled after a doubt has had its second look."""
    labels = reference.labels
    return Counter((labels[row.public_id], row.target) for row in rows if row.public_id in labels and not row.confirmed)


def _confusion(evidence: Evidence, incumbent: int) -> dict[int, float]:
    """For each class, the largest share of its holdout photos that went to one other class.

    Those are the photos that the candidate loses, and the fresh ones whose label the incumbent disputes.
    """
    truth, ours, theirs = evidence.truth, evidence.candidate.best, evidence.releases[incumbent].best
    is_suspect = np.where(theirs == truth, ours != truth, ~evidence.established)
    taken_for = np.where(theirs == truth, ours, theirs)
    pairs = Counter(zip(truth[is_suspect].tolist(), taken_for[is_suspect].tolist(), strict=True))
    sizes, shares = Counter(truth.tolist()), dict[int, float]()
    for (taxon, _), photos in pairs.most_common():
        shares.setdefault(taxon, photos / (sizes[taxon] + SMOOTHING))
    return shares
