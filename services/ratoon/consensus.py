"""What experts' reviews of one observation come to: a pure function."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

# Where one curator may stand in for two, the second look comes at least this much later.
SECOND_LOOK = timedelta(hours=20)


@dataclass(frozen=True)
class Vote:
    reviewer: int
    # None rejects.
    taxon: int | None
    at: datetime


Conclusion = Literal["settled", "second_opinion", "disputed"]


def conclude(votes: Sequence[Vote], needed: int, solo: bool) -> Conclusion:
    """Whether the last vote stands.

    Where several experts are needed, it has to have that many behind it, and more than any other answer. So a
    dissent reopens a verdict, and a further expert, or a change of mind, adjudicates. Nobody is harmed by a
    photo that is left out, so one expert can reject.
    """
    if needed == 1:
        return "settled"
    tally, last = Counter(vote.taxon for vote in _voices(votes, solo)), votes[-1].taxon
    support = tally.pop(last)
    if not tally:
        return "settled" if last is None or support >= needed else "second_opinion"
    return "settled" if support >= needed and support > max(tally.values()) else "disputed"


def _voices(votes: Sequence[Vote], solo: bool) -> list[Vote]:
    """Each reviewer's latest vote; with `solo`, their latest of each sitting."""
    voices: dict[int, list[Vote]] = {}
    for vote in votes:
        own = voices.setdefault(vote.reviewer, [])
        if own and not (solo and vote.at - own[-1].at >= SECOND_LOOK):
            own.pop()
        own.append(vote)
    return [vote for own in voices.values() for vote in own]
