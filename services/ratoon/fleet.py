"""What devices report when they poll: the release that they run, one that failed on them, and their channel."""

from datetime import datetime, timedelta
from functools import cached_property
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator
from sqlalchemy import ColumnElement, Select, func, select, update
from sqlalchemy.orm import Session

from ratoon import releases
from ratoon.staging import Reports
from ratoon.stores import Stores
from ratoon.tables import Contributor, Project, Release, Role, Token
from ratoon.text import MAX_LENGTH
from ratoon_edge.client import CHANNEL_HEADER, FAILED_HEADER, FAILURE_HEADER, VERSION_HEADER

# An unchanged report is written at most this often, so that most polls write nothing.
REFRESH = timedelta(days=7)
RECENT = timedelta(days=30)
# The columns of a token that a report sets.
REPORTED = ("running_version", "failed_version", "failure", "canary")


class Report(BaseModel):
    """By the headers that carry it."""

    model_config = ConfigDict(frozen=True)

    running_version: int = Field(alias=VERSION_HEADER, ge=0, lt=2**31)
    failed_version: int | None = Field(None, alias=FAILED_HEADER, ge=1, lt=2**31)
    failure: str | None = Field(None, alias=FAILURE_HEADER)
    channel: Literal["stable", "canary"] = Field("stable", alias=CHANNEL_HEADER)

    @field_validator("failure")
    @classmethod
    def _one_line(cls, header: str) -> str:
        """Never refused, since the device whose model has failed is the one that needs the manifest."""
        words = header.encode("latin-1").decode(errors="replace").split()
        return "".join(filter(str.isprintable, " ".join(words)))[:MAX_LENGTH]

    @cached_property
    def columns(self) -> dict[str, object]:
        return self.model_dump(exclude={"channel"}) | {"canary": self.channel == "canary"}


def is_news(device: Token, report: Report, now: datetime) -> bool:
    is_changed = any(getattr(device, name) != value for name, value in report.columns.items())
    return is_changed or device.seen_at is None or now - device.seen_at > REFRESH


def record(stores: Stores, device: Token, report: Report) -> None:
    with stores.database.write() as session:
        session.execute(update(Token).where(Token.id == device.id).values(seen_at=stores.clock(), **report.columns))


def by_version(session: Session, project: Project, now: datetime) -> dict[int, int]:
    """How many recently seen devices run each version."""
    query = select(Token.running_version, func.count()).where(*_devices(project), Token.seen_at >= now - RECENT)
    rows = session.execute(query.group_by(Token.running_version).order_by(Token.running_version))
    return {version or 0: devices for version, devices in rows}


def reports(session: Session, project: Project, version: int, now: datetime) -> Reports:
    """What recently seen devices say of this version's weights."""
    own = Release.project_id == project.id
    weights = select(Release.weights_version).where(own, Release.version == version).scalar_subquery()
    # Devices that have moved on still count, or the few failures would come to look like most.
    as_new = select(Release.version).where(own, Release.weights_version >= weights.correlate(None))
    is_running = Token.running_version.in_(as_new)
    # A device that has never run any release says nothing about this one.
    has_failed = _has_failed(project, version) & (Token.running_version > 0)
    is_operators = Token.enrolled_by.is_(None)
    has_standing = is_operators | (Contributor.right > Contributor.wrong)
    contributors = func.count(Token.contributor_id.distinct())
    counts: Select[*tuple[int, ...]] = select(
        func.count(),
        func.count().filter(Token.canary & has_standing),
        func.count().filter(is_running),
        func.count().filter(has_failed),
        contributors.filter(is_running & has_standing),
        contributors.filter(has_failed & has_standing),
        func.count().filter(has_failed & is_operators),
    ).outerjoin_from(Token, Contributor)
    return Reports(*session.execute(counts.where(*_devices(project), Token.seen_at >= now - RECENT)).one())


def failures(session: Session, project: Project, version: int) -> dict[str, int]:
    """How many devices give each cause for the failure of this version's weights."""
    query = select(Token.failure, func.count()).where(*_devices(project), _has_failed(project, version))
    return {cause or "unknown": devices for cause, devices in session.execute(query.group_by(Token.failure))}


def _has_failed(project: Project, version: int) -> ColumnElement[bool]:
    """A report from before a version was released cannot be about it."""
    failed = (Release.project_id == project.id, Release.version == Token.failed_version)
    released_at = select(Release.created_at).where(*failed).correlate(Token).scalar_subquery()
    return Token.failed_version.in_(releases.with_same_weights(project, version)) & (Token.seen_at >= released_at)


def _devices(project: Project) -> tuple[ColumnElement[bool], ...]:
    return Token.project_id == project.id, Token.role == Role.DEVICE, Token.revoked_at.is_(None)
