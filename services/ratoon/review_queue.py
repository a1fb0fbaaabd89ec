"""The pending observations that a curator can review, most useful first."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import Select, or_, select, tuple_
from sqlalchemy.orm import Session

from ratoon import experts, taxa
from ratoon.consensus import SECOND_LOOK
from ratoon.observations import Page, record
from ratoon.tables import Observation, Review, StandingReview, State
from ratoon.text import fold
from ratoon.tokens import Caller

CLAIM = timedelta(minutes=10)
CURSOR = r"^-?\d{1,12}\.\d{1,20}_\d{1,9}$"


def page(session: Session, caller: Caller, now: datetime, limit: int, cursor: str | None, label: str | None) -> Page:
    found = session.scalars(_open_to(session, caller, now, cursor, label).limit(limit + 1)).all()
    next_cursor = cursor_of(found[limit - 1]) if len(found) > limit else None
    return Page(items=[record(observation) for observation in found[:limit]], next_cursor=next_cursor)


def claim(
    session: Session,
    caller: Caller,
    now: datetime,
    count: int,
    skip: Sequence[str] = (),
    cursor: str | None = None,
    label: str | None = None,
) -> Sequence[Observation]:
    """The next ones, which nobody else is handed for a while. The caller holds the project's lock."""
    query = _open_to(session, caller, now, cursor, label).where(Observation.public_id.not_in(skip))
    found = session.scalars(query.limit(count)).all()
    for observation in found:
        observation.claimed_by, observation.claimed_until = caller.token.id, now + CLAIM
    return found


def flagged(session: Session, caller: Caller, limit: int) -> Sequence[Observation]:
    """Verified observations whose label the teacher strongly doubts."""
    query = select(Observation).where(Observation.project_id == caller.project.id, Observation.flagged)
    return session.scalars(query.order_by(Observation.id).limit(limit)).all()


def cursor_of(observation: Observation) -> str:
    return f"{observation.rank!r}_{observation.id}"


def _open_to(
    session: Session, caller: Caller, now: datetime, cursor: str | None, label: str | None
) -> Select[Observation]:
    my_tokens = experts.tokens_of(session, caller)
    mine = select(Review.id).join(StandingReview).where(StandingReview.observation_id == Observation.id)
    mine = mine.where(Review.reviewer_id.in_(my_tokens))
    is_new_to_me = ~(
        mine.where(Review.created_at > now - SECOND_LOOK) if caller.project.settings.solo_review else mine
    ).exists()
    # A dispute comes back to those who disagreed too, after a while, in case nobody else is there to settle it.
    is_disputed = (Observation.reason == "disputed") & ~mine.where(Review.created_at > now - CLAIM).exists()
    query = select(Observation).where(
        Observation.project_id == caller.project.id,
        Observation.state == State.PENDING,
        or_(Observation.claimed_by.is_(None), Observation.claimed_by.in_(my_tokens), Observation.claimed_until < now),
        is_new_to_me | is_disputed,
    )
    if cursor:
        rank, _, after = cursor.partition("_")
        query = query.where(tuple_(Observation.rank, Observation.id) > (float(rank), int(after)))
    if label:
        taxon = taxa.named(session, caller.project, label)
        spellings = {fold(name) for name in (label, *([taxon.name, *taxon.synonyms] if taxon else []))}
        query = query.where(Observation.proposed_key.in_(spellings), Observation.reason != "disputed")
    return query.order_by(Observation.rank, Observation.id)
