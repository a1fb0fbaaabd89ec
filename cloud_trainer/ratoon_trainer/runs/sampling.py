"""The photos that a gate scores, so that its cost does not grow with the project."""

import itertools
from collections.abc import Callable, Sequence

from ratoon.tables import Split
from ratoon_trainer.runs.snapshot import Row

# Of the sample's size: what the parts that a check looks at alone may add to it, each and in all.
PART_SHARE, PARTS_SHARE = 0.1, 0.3
# The training photos on which a counter is compared with each earlier release.
EARLIER_PHOTOS = 100


def stratified(rows: Sequence[Row], most: int, part: Callable[[Row], object]) -> list[Row]:
    """Each target's field photos and imported ones keep their share. A part that would be too thin is topped up.

    The order goes by the photos' hashes, so a growing holdout keeps giving much the same ones.
    """
    if len(rows) <= most:
        return list(rows)

    def stratum(row: Row) -> tuple[int, bool]:
        return row.target, row.contributor is None

    places: dict[int, float] = {}
    for _, group in itertools.groupby(sorted(rows, key=lambda row: (stratum(row), row.photo)), stratum):
        members = list(group)
        # Evenly from 0 to 1, from a random start, so that a stratum of one photo has its fair chance.
        start = int(members[0].photo[-8:], 16) / 2**32
        places |= {row.id: (turn + start) / len(members) for turn, row in enumerate(members)}
    ordered, parts = sorted(rows, key=lambda row: places[row.id]), dict[object, list[Row]]()
    for row in ordered:
        parts.setdefault(part(row), []).append(row)
    each = round(most * min(PART_SHARE, PARTS_SHARE / max(len(parts) - 1, 1)))
    chosen = {row.id: row for row in itertools.chain(ordered[:most], *(members[:each] for members in parts.values()))}
    return [chosen[id] for id in sorted(chosen)]


def earlier_training(rows: Sequence[Row], revision: int) -> list[Row]:
    """A sample of the training photos whose verdicts have not changed since that revision."""
    earlier = [row for row in rows if row.split == Split.TRAIN and row.revision <= revision]
    return stratified(earlier, EARLIER_PHOTOS, lambda row: row.domain)
