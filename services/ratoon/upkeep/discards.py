"""Frees the bytes of photos that were rejected or withdrawn long enough ago. Their rows stay.

A row is marked as freed before its object goes, so that no review can verify a photo that is not there.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, select, update
from sqlalchemy.orm import Session

from ratoon import projects
from ratoon.batching import chunks
from ratoon.stores import Stores
from ratoon.tables import Observation, Project, State

# Objects that are deleted under one hold of the project's lock, for which uploads wait.
BATCH = 16


def is_due(project: Project, now: datetime) -> ColumnElement[bool]:
    is_old = Observation.discarded_at <= now - timedelta(days=project.settings.rejected_days)
    return Observation.state.in_((State.REJECTED, State.WITHDRAWN)) & is_old


def mark_freed(session: Session, project: Project, now: datetime) -> None:
    """The caller holds the project's lock."""
    due = update(Observation).where(Observation.project_id == project.id, is_due(project, now), ~Observation.freed)
    session.execute(due.values(freed=True, damaged=False))


def delete_objects(stores: Stores, name: str, digests: Sequence[str]) -> None:
    """Deletes those that are still marked as freed. The lock keeps an upload from unmarking one meanwhile."""
    for batch in chunks(digests, BATCH):
        with stores.database.write() as session:
            project = projects.find(session, name, lock=True)
            freed = select(Observation.sha256).where(Observation.project_id == project.id, Observation.freed)
            for digest in session.scalars(freed.where(Observation.sha256.in_(batch))).all():
                stores.photos(name).delete(digest)
