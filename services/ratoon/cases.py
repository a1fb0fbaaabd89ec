"""All that a curator is shown of one observation."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from ratoon import contributors, guards, observations, taxa
from ratoon.contributors import ContributorRecord
from ratoon.observations import Record
from ratoon.tables import Contributor, Observation, Project, Review, Split, State, Taxon, Token
from ratoon.taxa import Class

REFERENCES, NEAR_DUPLICATES = 3, 6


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
    suggestions: list[Option]
    contributor: ContributorRecord | None
    near_duplicates: list[Record]
    # Empty while a second opinion is wanted, which has to be blind.
    reviews: list[ReviewRecord]


def case(session: Session, project: Project, observation: Observation) -> Case:
    scores = {taxa.current(session, int(taxon)).id: score for taxon, score in reversed(observation.suggestions)}
    proposed = observation.taxon or taxa.named(session, project, observation.proposed_label or "")
    found = {taxon: session.get_one(Taxon, taxon) for taxon in [*scores, *([proposed.id] if proposed else [])]}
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
    is_blind = observation.state == State.PENDING and observation.reason == "second_opinion"
    return Case(
        observation=observations.record(observation),
        proposed=options[proposed.id] if proposed else None,
        suggestions=[options[taxon] for taxon in sorted(scores, key=lambda taxon: -scores[taxon])],
        contributor=contributors.describe(contributor) if contributor else None,
        near_duplicates=[observations.record(one) for one in session.scalars(others)],
        reviews=[] if is_blind else trail(session, observation),
    )


def trail(session: Session, observation: Observation) -> list[ReviewRecord]:
    """Every review, undone ones included, with each taxon as it was chosen."""
    query = select(Review, Token.note, Taxon.name).join(Token, Token.id == Review.reviewer_id)
    query = query.outerjoin(Taxon, Taxon.id == Review.taxon_id).where(Review.observation_id == observation.id)
    return [
        ReviewRecord(note or f"token {review.reviewer_id}", review.decision, label, review.count, review.created_at)
        for review, note, label in session.execute(query.order_by(Review.id))
    ]


def _references(session: Session, observation: Observation, taxon: int) -> list[str]:
    query = select(Observation.public_id).where(Observation.taxon_id == taxon, Observation.state == State.VERIFIED)
    query = query.where(Observation.verified_by != "auto", Observation.fit_to_train, Observation.split == Split.TRAIN)
    return list(session.scalars(query.where(Observation.group_id != observation.group_id).limit(REFERENCES)))
