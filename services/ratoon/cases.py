"""All that a curator is shown of one observation."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from ratoon import contributors, experts, guards, observations, taxa
from ratoon.contributors import ContributorRecord
from ratoon.observations import Record
from ratoon.tables import Contributor, Observation, Project, Review, Split, State, Taxon, Token
from ratoon.taxa import Class

REFERENCES, NEAR_DUPLICATES = 3, 6
SIMILAR_NAMES = 3


@dataclass(frozen=True)
class Option:
    taxon: Class
    score: float | None
    guarded: bool
    # Ids of photos that an expert or the operator has verified as this taxon.
    references: list[str]


@dataclass(frozen=True)
class ReviewRecord:
    reviewer: str
    decision: str
    label: str | None
    count: int | None
    created_at: datetime


@dataclass(frozen=True)
class Case:
    observation: Record
    proposed: Option | None
    # The taxa that the label nearly names, if it names none.
    similar: list[Option]
    suggestions: list[Option]
    contributor: ContributorRecord | None
    near_duplicates: list[Record]
    # Without any that could sway an opinion that is still wanted.
    reviews: list[ReviewRecord]


def case(session: Session, project: Project, observation: Observation) -> Case:
    scores = {taxa.current(session, int(taxon)).id: score for taxon, score in reversed(observation.suggestions)}
    proposed = observation.taxon or taxa.named(session, project, observation.proposed_label or "")
    found = {taxon: session.get_one(Taxon, taxon) for taxon in [*scores, *([proposed.id] if proposed else [])]}
    is_unknown = observation.proposed_label and not proposed
    similar = taxa.similar(session, project, observation.proposed_label or "")[:SIMILAR_NAMES] if is_unknown else []
    found |= {taxon.id: taxon for taxon in similar}
    guarded = guards.guarded(session, project, found)
    options = {
        taxon.id: Option(taxon, scores.get(taxon.id), taxon.id in guarded, _references(session, observation, taxon.id))
        for taxon in taxa.describe(session, list(found.values()))
    }
    group = select(Observation).where(
        Observation.project_id == project.id, Observation.group_id == observation.group_id
    )
    group = group.where(~Observation.freed)
    others = group.where(Observation.id != observation.id, Observation.state != State.WITHDRAWN).limit(NEAR_DUPLICATES)
    contributor = observation.contributor_id and session.get_one(Contributor, observation.contributor_id)
    return Case(
        observation=observations.record(observation),
        proposed=options[proposed.id] if proposed else None,
        similar=[options[taxon.id] for taxon in similar],
        suggestions=[options[taxon] for taxon in sorted(scores, key=lambda taxon: -scores[taxon])],
        contributor=contributors.describe(contributor) if contributor else None,
        # The other photos of its group would tell where an erased one was taken.
        near_duplicates=[] if observation.erased else [observations.record(other) for other in session.scalars(others)],
        reviews=trail(session, observation),
    )


def trail(session: Session, observation: Observation, own_tokens: Collection[int] = ()) -> list[ReviewRecord]:
    """The reviews that a reader who holds these tokens may see, with each taxon as it was chosen.

    That is all of them, undone ones included, once experts have settled or disputed it. Until then the next
    opinion has to be blind, so the reader sees only their own, and those behind a verdict that is now in doubt.
    """
    query = select(Review, Token.note, Taxon.name).join(Token, Token.id == Review.reviewer_id)
    query = query.outerjoin(Taxon, Taxon.id == Review.taxon_id).where(Review.observation_id == observation.id)
    rows = session.execute(query.order_by(Review.id)).all()
    reviews = [review for review, _, _ in rows]
    is_pending = observation.state == State.PENDING
    is_settled = observation.verified_by == "expert" and not observation.flagged
    if is_settled or (is_pending and observation.reason == "disputed"):
        shown = {review.id for review in reviews}
    else:
        shown = {review.id for review in reviews if review.reviewer_id in own_tokens}
        if not is_pending or observation.reason == "doubt":
            shown |= _not_undone(reviews, experts.people(session, observation.project_id))
    return [
        ReviewRecord(note or f"token {review.reviewer_id}", review.decision, label, review.count, review.created_at)
        for review, note, label in rows
        if review.id in shown
    ]


def _not_undone(reviews: Sequence[Review], people: Mapping[int, int]) -> set[int]:
    """The ids of the reviews that their author did not take back."""
    kept = defaultdict[int, list[int]](list)
    for review in reviews:
        own = kept[people[review.reviewer_id]]
        if review.decision == "undo":
            del own[-1:]
        else:
            own.append(review.id)
    return {review_id for own in kept.values() for review_id in own}


def _references(session: Session, observation: Observation, taxon: int) -> list[str]:
    query = select(Observation.public_id).where(Observation.taxon_id == taxon, Observation.state == State.VERIFIED)
    query = query.where(Observation.verified_by != "auto", Observation.fit_to_train, Observation.split == Split.TRAIN)
    return list(session.scalars(query.where(Observation.group_id != observation.group_id).limit(REFERENCES)))
