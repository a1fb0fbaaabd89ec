"""Tells which tokens belong to one expert.

A token's note names its holder, and a console account acts as a token whose note is the account's name. So tokens
with the same note, in any case and spacing, are one person, whatever their roles and even once revoked. Nothing ties
a token without a note to any other, so it is a person of its own.
"""

from sqlalchemy import select
from sqlalchemy.orm import Session

from ratoon.tables import Project, Review, Role, Token
from ratoon.text import fold
from ratoon.tokens import Caller

_MAY_REVIEW = Token.role.in_((Role.CURATOR, Role.ADMIN))


def people(session: Session, project_id: int) -> dict[int, int]:
    """For the id of each token that may review, the id of its holder's first token."""
    query = select(Token.id, Token.note).where(Token.project_id == project_id, _MAY_REVIEW)
    first_tokens: dict[str | int, int] = {}
    rows = session.execute(query.order_by(Token.id))
    return {id: first_tokens.setdefault(fold(note) or id, id) for id, note in rows}


def tokens_of(session: Session, caller: Caller) -> set[int]:
    """The ids of all the caller's tokens."""
    holders = people(session, caller.project.id)
    return {token for token, holder in holders.items() if holder == holders[caller.token.id]}


def active(session: Session, project: Project) -> int:
    """How many people have reviewed anything and still hold a token that works."""
    holders = people(session, project.id)
    own = select(Token.id).where(Token.project_id == project.id, _MAY_REVIEW)
    has_reviewed = select(Review.id).where(Review.reviewer_id == Token.id).exists()
    reviewers = {holders.get(token, token) for token in session.scalars(own.where(has_reviewed))}
    admitted = {holders.get(token, token) for token in session.scalars(own.where(Token.revoked_at.is_(None)))}
    return len(reviewers & admitted)
