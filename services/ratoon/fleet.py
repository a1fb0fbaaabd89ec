"""Which release each device runs, as it reports when it polls."""

from datetime import datetime, timedelta

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from ratoon.stores import Stores
from ratoon.tables import Project, Role, Token

# An unchanged report is written at most this often, so that most polls write nothing.
REFRESH = timedelta(days=1)
RECENT = timedelta(days=30)


def report(stores: Stores, device: Token, version: int) -> None:
    now = stores.clock()
    if device.running_version != version or device.seen_at is None or now - device.seen_at > REFRESH:
        with stores.database.write() as session:
            session.execute(update(Token).where(Token.id == device.id).values(running_version=version, seen_at=now))


def by_version(session: Session, project: Project, now: datetime) -> dict[int, int]:
    """How many recently seen devices run each version."""
    rows = session.execute(
        select(Token.running_version, func.count())
        .where(Token.project_id == project.id, Token.role == Role.DEVICE)
        .where(Token.revoked_at.is_(None), Token.seen_at >= now - RECENT)
        .group_by(Token.running_version)
        .order_by(Token.running_version)
    )
    return {version or 0: devices for version, devices in rows}
