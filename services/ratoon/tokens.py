"""Bearer tokens: random, stored only as a hash, revocable, and good for one role in one project."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from pydantic import BaseModel, ConfigDict
from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from ratoon.errors import Forbidden, NotFound, Unauthenticated
from ratoon.objects import sha256
from ratoon.tables import Contributor, Project, Role, Token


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


def authenticate(session: Session, secret: str | None, project: str, roles: Collection[Role]) -> Caller:
    if not secret:
        raise Unauthenticated("the request has no token; send the header `Authorization: Bearer TOKEN`")
    query = select(Token, Project).join(Project).where(Token.sha256 == sha256(secret.encode()))
    if (row := session.execute(query).first()) is None:
        raise Unauthenticated("the token is not known here")
    return admit(Caller(*row), project, roles)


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
