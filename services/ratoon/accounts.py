"""Curators who sign in to the console. Nobody else ever knows their password: they set it from a one-time link."""

import secrets
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from pydantic import BaseModel
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from ratoon import projects, tokens
from ratoon.errors import Conflict, Invalid, NotFound, Unauthenticated, checked
from ratoon.objects import sha256
from ratoon.stores import Stores
from ratoon.tables import Account, Project, Role, SignIn, Token
from ratoon.text import Name, fold
from ratoon.tokens import Caller

INVITATION, SIGNED_IN = timedelta(days=7), timedelta(days=14)
MIN_PASSWORD = 10
# After this many wrong passwords, one more try is allowed for each pause.
FAILURES, PAUSE = 10, timedelta(minutes=5)

_hasher = PasswordHasher()


@dataclass(frozen=True)
class AccountRecord:
    name: str
    role: str
    has_password: bool


class _Person(BaseModel):
    name: Name


def invite(session: Session, project: Project, name: str, role: Role, now: datetime) -> str:
    """Returns the path of the one-time link."""
    if not (name := checked(_Person, {"name": name}).name):
        raise Invalid("a curator needs a name to sign in with")
    if (account := _named(session, project, name)) is None:
        token = tokens.issue(session, project, role, now, note=name)
        session.add(Account(project_id=project.id, login=fold(name), token_id=token.id, invited_at=now))
    elif account.token.revoked_at:
        # The same reviewer as before, or they could second their own opinion.
        account.token.revoked_at, account.token.role = None, role
    else:
        raise Conflict(f"{name!r} is a curator already; `ratoon curator reset` makes a new link")
    return reset(session, project, name, now)


def reset(session: Session, project: Project, name: str, now: datetime) -> str:
    """Ends the password and every sign-in, and returns the path of a new link."""
    account, secret = _find(session, project, name), secrets.token_urlsafe(32)
    account.password_hash, account.invitation, account.invited_at = None, sha256(secret.encode()), now
    session.execute(delete(SignIn).where(SignIn.token_id == account.token_id))
    return f"/console/{project.name}/welcome/{secret}"


def remove(session: Session, project: Project, name: str, now: datetime) -> None:
    """Revokes their access, and every device that they paired. Their reviews stay on record, under their name."""
    account = _find(session, project, name)
    tokens.revoke(session, project, account.token_id, now)
    account.password_hash = account.invitation = None


def listed(session: Session, project: Project) -> list[AccountRecord]:
    found = session.scalars(select(Account).where(Account.project_id == project.id).order_by(Account.login))
    return [
        AccountRecord(one.token.note, one.token.role, one.password_hash is not None)
        for one in found
        if not one.token.revoked_at
    ]


def invited(session: Session, project: str, secret: str, now: datetime) -> Account:
    query = select(Account).join(Project).where(Project.name == project, Account.invitation == sha256(secret.encode()))
    if (account := session.scalar(query.where(Account.invited_at > now - INVITATION))) is None:
        raise NotFound("This link was used already, or is too old. Ask for a new one.")
    return account


def accept(stores: Stores, project: str, secret: str, password: str) -> str:
    """Sets the password, and returns the secret of a sign-in."""
    with stores.database.read() as session:
        invited(session, project, secret, stores.clock())
    if len(password) < MIN_PASSWORD:
        raise Invalid("A password needs at least 10 characters.")
    password_hash = _hasher.hash(_composed(password))
    with stores.database.write() as session:
        projects.find(session, project, lock=True)
        account = invited(session, project, secret, stores.clock())
        account.password_hash, account.invitation, account.failures = password_hash, None, 0
        return _begin(session, account, stores.clock())


def sign_in(stores: Stores, project: str, name: str, password: str) -> str:
    """Returns the secret for the cookie. An unknown name takes as long, and gets the same answer."""
    now, stored = stores.clock(), None
    with stores.database.write() as session:
        query = select(Account).join(Project).where(Project.name == project, Account.login == fold(name))
        account = session.scalar(query.with_for_update(of=Account))
        # The try is counted before it is judged, so that tries at the same time cannot outrun the limit.
        if account and not (account.failures >= FAILURES and account.failed_at and now - account.failed_at < PAUSE):
            account.failures, account.failed_at, stored = account.failures + 1, now, account.password_hash
    try:
        # A hash takes as much memory as a large photo.
        with stores.decoding:
            _hasher.verify(stored or _nobodys_hash(), _composed(password))
    except VerificationError:
        account = None
    if account is None or stored is None or account.password_hash is None:
        raise Unauthenticated("The name or the password is wrong, or there were too many tries.")
    with stores.database.write() as session:
        account = session.get_one(Account, account.id)
        account.failures = 0
        return _begin(session, account, now)


def sign_out(session: Session, secret: str) -> None:
    session.execute(delete(SignIn).where(SignIn.sha256 == sha256(secret.encode())))


def authenticate(session: Session, secret: str, project: str, roles: Collection[Role], now: datetime) -> Caller:
    query = select(Token, Project).join(Project).join(SignIn, SignIn.token_id == Token.id)
    row = session.execute(query.where(SignIn.sha256 == sha256(secret.encode()), SignIn.expires_at > now)).first()
    if row is None:
        raise Unauthenticated("you are not signed in")
    return tokens.admit(Caller(*row), project, roles)


def _begin(session: Session, account: Account, now: datetime) -> str:
    secret = secrets.token_urlsafe(32)
    session.execute(delete(SignIn).where(SignIn.expires_at < now))
    session.add(SignIn(sha256=sha256(secret.encode()), token_id=account.token_id, expires_at=now + SIGNED_IN))
    return secret


def _named(session: Session, project: Project, name: str) -> Account | None:
    return session.scalar(select(Account).where(Account.project_id == project.id, Account.login == fold(name)))


def _find(session: Session, project: Project, name: str) -> Account:
    if (account := _named(session, project, name)) is None or account.token.revoked_at:
        raise NotFound(f"the project has no curator {name!r}; `ratoon curator list` shows them")
    return account


def _composed(password: str) -> str:
    """Keyboards differ in how they encode Vietnamese."""
    return unicodedata.normalize("NFC", password)


@cache
def _nobodys_hash() -> str:
    return _hasher.hash(secrets.token_hex())
