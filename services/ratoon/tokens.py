"""Bearer tokens: random, stored only as a hash, revocable, and good for one role in one project."""

import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from pydantic import BaseModel, ConfigDict
from sqlalchemy import bindparam, or_, select
from sqlalchemy.orm import Session

from ratoon.errors import Forbidden, NotFound, Unauthenticated
from ratoon.objects import sha256
from ratoon.tables import Contributor, Project, Role, Token
from ratoon.text import Name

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
        raise Unauthenticated("the token was revoked")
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
    """With `enrolled`, also every device token that this enrolment key gave out."""
    chosen = or_(Token.id == token_id, Token.enrolled_by == token_id) if enrolled else Token.id == token_id
    found = session.scalars(select(Token).where(Token.project_id == project.id, chosen)).all()
    if not found:
        raise NotFound(f"the project has no token with the id {token_id}")
    for token in found:
        token.revoked_at = token.revoked_at or now
    return [TokenRecord.model_validate(token) for token in found]
