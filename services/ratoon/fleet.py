"""What devices report when they poll: the release that they run, one that failed on them, and their channel."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, func, select, update
from sqlalchemy.orm import Session

from ratoon.staging import Reports
from ratoon.stores import Stores
from ratoon.tables import Project, Role, Token

# An unchanged report is written at most this often, so that most polls write nothing.
REFRESH = timedelta(days=7)
RECENT = timedelta(days=30)


@dataclass(frozen=True)
class Report:
    running_version: int
    failed_version: int | None
    failure: str | None
    canary: bool


def record(stores: Stores, device: Token, report: Report) -> None:
    now = stores.clock()
    is_news = any(getattr(device, name) != value for name, value in vars(report).items())
    if is_news or device.seen_at is None or now - device.seen_at > REFRESH:
        with stores.database.write() as session:
            session.execute(update(Token).where(Token.id == device.id).values(seen_at=now, **vars(report)))


def by_version(session: Session, project: Project, now: datetime) -> dict[int, int]:
    """How many recently seen devices run each version."""
    query = select(Token.running_version, func.count()).where(*_devices(project), Token.seen_at >= now - RECENT)
    rows = session.execute(query.group_by(Token.running_version).order_by(Token.running_version))
    return {version or 0: devices for version, devices in rows}


def reports(session: Session, project: Project, version: int, now: datetime) -> Reports:
    counts = select(
        func.count(),
        func.count().filter(Token.canary),
        # Devices that have moved on still count, or the few failures would come to look like most.
        func.count().filter(Token.running_version >= version),
        # A device that has never run any release says nothing about this one.
        func.count().filter(Token.failed_version == version, Token.running_version > 0),
    )
    return Reports(*session.execute(counts.where(*_devices(project), Token.seen_at >= now - RECENT)).one())


def failures(session: Session, project: Project, version: int) -> dict[str, int]:
    query = select(Token.failure, func.count()).where(*_devices(project), Token.failed_version == version)
    return {cause or "unknown": devices for cause, devices in session.execute(query.group_by(Token.failure))}


def _devices(project: Project) -> tuple[ColumnElement[bool], ...]:
    return Token.project_id == project.id, Token.role == Role.DEVICE, Token.revoked_at.is_(None)
