"""Remembers each project's last backup, and warns of what a restore from it would get wrong."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from ratoon.batching import chunks
from ratoon.tables import Project
from ratoon.tables.journal import JournalEntry, LastBackup

# An entry is copied within seconds, unless the object store is down or the sweep has stopped.
OVERDUE = timedelta(minutes=1)


def remember(session: Session, backup: LastBackup, entries: Sequence[str]) -> None:
    """`entries` are the hashes of the journal's entries that the backup holds. The others are still to be copied."""
    session.merge(backup)
    own = update(JournalEntry).where(JournalEntry.project_id == backup.project_id)
    session.execute(own.values(in_backup=False))
    for chunk in chunks(entries, 1000):
        session.execute(own.where(JournalEntry.sha256.in_(chunk)).values(in_backup=True))


def key_id(project: Project) -> str | None:
    return project.public_key["kid"] if project.public_key else None


def warnings(session: Session, project: Project, now: datetime) -> list[str]:
    found = []
    if _lacks_key(session.get(LastBackup, project.id), project):
        found.append(
            "the signing key is newer than the last backup, so devices would refuse updates after a restore;"
            " run `ratoon backup` where the worker runs"
        )
    waiting = select(JournalEntry.id).where(JournalEntry.project_id == project.id, ~JournalEntry.in_store)
    if session.scalar(waiting.where(JournalEntry.recorded_at < now - OVERDUE).limit(1)) is not None:
        found.append(
            "a revocation, erasure, rollback or toxic mark has not reached the object store, so a restore could undo"
            " it; is the store up, and the sweep running?"
        )
    return found


def _lacks_key(backup: LastBackup | None, project: Project) -> bool:
    if backup is None:
        return bool(project.rotations)
    return backup.key_id != key_id(project)
