"""Bearer tokens: random, stored only as a hash, revocable, and good for one role in one project."""

import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from pydantic import BaseModel, ConfigDict
from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from ratoon.errors import Forbidden, NotFound, Unauthenticated
from ratoon.objects import sha256
from ratoon.tables import Contributor, Project, Role, Token
from ratoon.text import Name

REVOKED = "the token was revoked"

_BY_HASH = select(Token).where(Token.sha256.in_(bindparam("values", expanding=True)))
_OWNERS = select(Project).where(Project.id.in_(bindparam("values", expanding=True)))


class NewToken(BaseModel):
    model_config = ConfigDict(extra="forbid")

    role: Role
    note: Name = ""


class TokenRecord(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: int
    role: Role
    note: str
    created_at: datetime
    revoked_at: datetime | None
    enrolled_by: int | None
    paired_from: int | None
    contributor_id: int | None


class Issued(BaseModel):
    """The only time that the secret is seen."""

    id: int
    role: Role
    token: str


@dataclass(frozen=True)
class Caller:
    token: Token
    project: Project


def issue(
    session: Session,
    project: Project,
    role: Role,
    now: datetime,
    note: str = "",
    enrolled_by: int | None = None,
    contributor_id: int | None = None,
    paired_from: int | None = None,
) -> Issued:
    """Each token is a new contributor's, unless it is one more device of `contributor_id`."""
    if contributor_id is None and role != Role.ENROL:
        session.add(contributor := Contributor(project_id=project.id))
        session.flush()
        contributor_id = contributor.id
    # 256 random bits cannot be guessed from a fast hash, so no slow one is needed.
    secret = f"ratoon_{secrets.token_urlsafe(32)}"
    token = Token(
        project_id=project.id,
        role=role,
        sha256=sha256(secret.encode()),
        note=note,
        created_at=now,
        enrolled_by=enrolled_by,
        contributor_id=contributor_id,
        paired_from=paired_from,
    )
    session.add(token)
    session.flush()
    return Issued(id=token.id, role=role, token=secret)


def callers(session: Session, secrets: Sequence[str]) -> list[Caller | None]:
    """Whose each secret is, in two queries however many there are."""
    digests = [sha256(secret.encode()) for secret in secrets]
    found = {one.sha256: one for one in session.scalars(_BY_HASH, {"values": digests})}
    ids = list({one.project_id for one in found.values()})
    owners = {one.id: one for one in session.scalars(_OWNERS, {"values": ids})}
    return [Caller(token, owners[token.project_id]) if (token := found.get(one)) else None for one in digests]


def admit(caller: Caller, project: str, roles: Collection[Role]) -> Caller:
    if caller.token.revoked_at:
        raise Unauthenticated(REVOKED)
    if caller.project.name != project:
        raise Forbidden("the token belongs to another project")
    if caller.token.role not in roles:
        raise Forbidden(f"the token's role is {caller.token.role}, and this needs {' or '.join(roles)}")
    return caller


def listed(session: Session, project: Project, after: int = 0, limit: int | None = None) -> list[TokenRecord]:
    query = select(Token).where(Token.project_id == project.id, Token.id > after).order_by(Token.id)
    return [TokenRecord.model_validate(token) for token in session.scalars(query.limit(limit))]


def revoke(
    session: Session, project: Project, token_id: int, now: datetime, *, enrolled: bool = False
) -> list[TokenRecord]:
    """Revokes a token and all that were paired from it, at any depth. With `enrolled`, also all that it gave out."""
    target = session.get(Token, token_id)
    if target is None or target.project_id != project.id:
        raise NotFound(f"the project has no token with the id {token_id}")
    _lock_origin(session, target)
    found = {token.id: token for token in _with_paired(session, target)}
    if enrolled:
        found |= {token.id: token for token in session.scalars(select(Token).where(Token.enrolled_by == token_id))}
    for token in found.values():
        token.revoked_at = token.revoked_at or now
    return [TokenRecord.model_validate(token) for token in found.values()]


def hold_unrevoked(session: Session, token: Token) -> None:
    """Raises if the token has been revoked since its request began, and otherwise keeps that off until the commit.

    So a revocation either comes first, or sees the token that this transaction makes.
    """
    _lock_origin(session, token)
    if session.scalar(select(Token.revoked_at).where(Token.id == token.id)):
        raise Unauthenticated(REVOKED)


def _lock_origin(session: Session, token: Token) -> None:
    """Locks the row of the enrolment key or operator's token that a token shares with all its ancestors."""
    origin = select(Token.id).where(Token.id == (token.enrolled_by or token.id))
    session.execute(origin.with_for_update(key_share=True))


def _with_paired(session: Session, token: Token) -> list[Token]:
    family = {token.id: token}
    later = select(Token).where(Token.contributor_id == token.contributor_id, Token.id > token.id)
    # A token's id is higher than that of the token that paired it, so one pass finds every generation.
    for relative in session.scalars(later.order_by(Token.id)):
        if relative.paired_from in family:
            family[relative.id] = relative
    return list(family.values())
