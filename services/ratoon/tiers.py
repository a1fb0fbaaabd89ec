"""Who has to look at an upload, and how soon: pure decisions."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta

from ratoon.bounds import lower_bound

MAX_ERROR = 0.01
# The teacher's confidences that may become the threshold. They share a 5% risk of being wrongly allowed.
THRESHOLDS = (0.5, 0.8, 0.95)
PROOF = len(THRESHOLDS) / 0.05
# The error rate that the test bets on; any under MAX_ERROR keeps it valid.
HOPED_ERROR = 0.002
MIN_TRUST = 0.5
MIN_REFERENCES = 5
# Experts have to uphold a contributor's labels of this many plants before any of their photos is accepted unseen.
PROBATION = 20
# However good a record is, no more than this many photos are accepted between two upheld audits.
MAX_ALLOWANCE = 100
# A photo is not accepted if this many of its contributor's uploads around it are unfamiliar to the teacher.
MAX_UNFAMILIAR, NEIGHBOURS_EACH_WAY = 3, 10
# The most useful photo goes ahead of those that came up to this long before it, so nothing waits for ever.
HEAD_START = timedelta(days=7)

USEFULNESS = {
    "disputed": 1.0,
    "second_opinion": 1.0,
    "doubt": 0.9,
    # Randomly drawn photos all rank alike, so that the order of their verdicts says nothing about them.
    "audit": 0.8,
    "calibration": 0.8,
    "warm_up": 0.3,
    "no_toxic_list": 0.3,
    "novel": 0.7,
    "new_label": 0.7,
    "among_unfamiliar": 0.7,
    "rare": 0.6,
    "disagreement": 0.5,
}


@dataclass(frozen=True)
class Facts:
    has_label: bool
    # The taxon that the label names, if the project knows it.
    taxon: int | None
    echoed: bool
    suggested: int | None
    novel: bool
    references: int
    trust: float
    guarded: bool
    on_probation: bool = False


def objection(facts: Facts) -> str | None:
    """Why the label, the teacher and the contributor's record are not enough; None if they agree."""
    objections = {
        "guarded": facts.guarded,
        "unlabelled": not facts.has_label,
        "new_label": facts.taxon is None,
        "no_suggestion": facts.suggested is None,
        "novel": facts.novel,
        "rare": facts.references < MIN_REFERENCES,
        "disagreement": facts.suggested != facts.taxon,
        # A label picked from the model's suggestions is no second opinion.
        "echoed": facts.echoed,
        "untrusted": facts.trust < MIN_TRUST,
        "probation": facts.on_probation,
    }
    return next((reason for reason, holds in objections.items() if holds), None)


def allowance(streak: int) -> int:
    """How many of a contributor's photos may be accepted before an expert has to uphold another audit.

    `streak` is the number of plants whose labels experts have upheld since the contributor's last lapse. The proof
    holds for the project's uploads as a whole, so this bounds what one account can do that is unlike the rest.
    """
    return min(max(streak - PROBATION, 0), MAX_ALLOWANCE)


def audit_chance(allowance: int, audit_share: float) -> float:
    """The chance that an acceptable photo is audited, which is higher the thinner its contributor's record is."""
    return max(audit_share, 1 / (allowance + 1))


def places_ahead(right: int, wrong: int, accepted: int) -> int:
    """How many of a contributor's waiting photos may have a head start at once.

    Noise looks novel and uncertain, and anyone can make up a label, so a head start has to be earned from experts.
    """
    return max(right - wrong, 0) if trust(right, wrong, accepted) >= MIN_TRUST else 0


def head_start(reason: str, confidence: float | None, is_drawn: bool) -> float:
    """How far ahead of its arrival time a photo is queued, in seconds."""
    uncertainty = 0 if is_drawn or confidence is None else 1 - confidence
    return HEAD_START.total_seconds() * max(USEFULNESS.get(reason, 0), 0.9 * uncertainty)


def trust(right: int, wrong: int, accepted: int) -> float:
    """A lower bound (Wilson, 95%) on how often a contributor is right, as sure as the labels that experts upheld allow.

    Experts see nearly all of somebody's errors but only a sample of the rest, so the rate counts the photos that
    were accepted automatically too. Those alone earn nothing, and nor does the agreement of other accounts.
    """
    return lower_bound((right + accepted) / max(right + wrong + accepted, 1), right, 1.645)


def evidence(draws: Iterable[tuple[float, bool | None]]) -> dict[float, float]:
    """For each threshold, how much of the proof is in that its error is under MAX_ERROR; 1 is all.

    A draw is the teacher's confidence, and whether an expert upheld the label (None while it waits). The proof
    is a likelihood ratio, which by Ville's inequality stays valid however often it is looked at. It is capped,
    so that no past record outweighs one new error; and successes after a draw that still waits do not count
    yet, so that skipping hard photos proves nothing.
    """
    ratios, is_complete = dict.fromkeys(THRESHOLDS, 1.0), True
    for confidence, upheld in draws:
        is_complete &= upheld is not None
        if upheld is False or is_complete:
            factor = (1 - HOPED_ERROR) / (1 - MAX_ERROR) if upheld else HOPED_ERROR / MAX_ERROR
            # An error that would have been accepted switches every threshold off.
            is_bad_audit = not upheld and any(confidence >= one for one, ratio in ratios.items() if ratio >= PROOF)
            ratios |= {
                one: min(ratio * factor, PROOF) for one, ratio in ratios.items() if confidence >= one or is_bad_audit
            }
    return {one: max(math.log(max(ratio, 1)) / math.log(PROOF), 0) for one, ratio in ratios.items()}


def threshold(proof: dict[float, float]) -> float | None:
    """The lowest confidence at which uploads may be accepted; None while there is none."""
    return min((one for one, share in proof.items() if share >= 1), default=None)
