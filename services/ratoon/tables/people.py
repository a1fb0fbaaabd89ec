"""Who may do what."""

from datetime import datetime
from enum import StrEnum

from sqlalchemy import (
    BigInteger,
    ForeignKey,
    Index,
    UniqueConstraint,
)
from sqlalchemy.orm import Mapped, mapped_column, relationship

from ratoon.tables.base import Base, OfProject


class Role(StrEnum):
    ENROL = "enrol"
    DEVICE = "device"
    CURATOR = "curator"
    ADMIN = "admin"


class Token(OfProject, Base):
    __tablename__ = "tokens"
    __table_args__ = (
        Index(None, "project_id", "role"),
        Index(None, "project_id", "failed_version"),
        Index(None, "contributor_id"),
    )

    role: Mapped[str]
    sha256: Mapped[str] = mapped_column(unique=True)
    note: Mapped[str]
    contributor_id: Mapped[int | None] = mapped_column(ForeignKey("contributors.id"))
    created_at: Mapped[datetime]
    revoked_at: Mapped[datetime | None]
    # The enrolment key, or the operator's token, that it stems from. Unset for a token that an operator made.
    enrolled_by: Mapped[int | None] = mapped_column(ForeignKey("tokens.id"))
    # The token that paired it, with which it is revoked.
    paired_from: Mapped[int | None] = mapped_column(ForeignKey("tokens.id"))
    seen_at: Mapped[datetime | None]
    running_version: Mapped[int | None]
    failed_version: Mapped[int | None]
    failure: Mapped[str | None]
    canary: Mapped[bool] = mapped_column(default=False)


class Contributor(OfProject, Base):
    __tablename__ = "contributors"

    name: Mapped[str | None]
    licence: Mapped[str | None]
    is_backlog: Mapped[bool] = mapped_column(default=False)
    # How many of their observations have each `credit`.
    right: Mapped[int] = mapped_column(default=0)
    wrong: Mapped[int] = mapped_column(default=0)
    accepted: Mapped[int] = mapped_column(default=0)


class EarlierToken(Base):
    """A token that a contributor's device proved it had held, when it enrolled again."""

    __tablename__ = "earlier_tokens"

    contributor_id: Mapped[int] = mapped_column(ForeignKey("contributors.id"), primary_key=True)
    token_id: Mapped[int] = mapped_column(ForeignKey("tokens.id"), primary_key=True)


class DailyUsage(Base):
    """What the uploads of a contributor, or of an enrolment key's devices, stored on the last day that they did."""

    __tablename__ = "daily_usage"

    holder: Mapped[str] = mapped_column(primary_key=True)
    # The ordinal of the date, in UTC.
    day: Mapped[int]
    photos: Mapped[int]
    size: Mapped[int] = mapped_column(BigInteger)


class Account(OfProject, Base):
    """A curator who signs in to the console. They act as their token, whose secret nobody has."""

    __tablename__ = "accounts"
    __table_args__ = (UniqueConstraint("project_id", "login"),)

    login: Mapped[str]
    token_id: Mapped[int] = mapped_column(ForeignKey("tokens.id"))
    password_hash: Mapped[str | None]
    invitation: Mapped[str | None]
    invited_at: Mapped[datetime]
    failures: Mapped[int] = mapped_column(default=0)
    failed_at: Mapped[datetime | None]

    token: Mapped[Token] = relationship()


class SignIn(Base):
    __tablename__ = "sign_ins"

    sha256: Mapped[str] = mapped_column(primary_key=True)
    token_id: Mapped[int] = mapped_column(ForeignKey("tokens.id"), index=True)
    expires_at: Mapped[datetime]


class RateCount(Base):
    __tablename__ = "rate_counts"

    minute: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    requests: Mapped[int]
