"""A database whose write transactions keep the journal, and copy its new entries once they have committed."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, ColumnElement, select, update
from sqlalchemy.orm import InstrumentedAttribute, Session

from ratoon.database import Database
from ratoon.journal import copies, entries
from ratoon.journal.watching import Changes
from ratoon.objects import Folder, Objects
from ratoon.tables import Project
from ratoon.tables.journal import JournalEntry, LastBackup
from ratoon.upkeep import marker
from ratoon_edge.clock import Clock
from ratoon_edge.errors import RatoonError

# How long a request or the sweep waits for each copy. A store or a mounted disk that hangs must not hold them up.
PATIENCE_SECONDS = 5

log = logging.getLogger(__name__)


class JournalledDatabase(Database):
    def __init__(self, url: URL, lease_seconds: float, objects: Callable[[], Objects], clock: Clock) -> None:
        super().__init__(url, lease_seconds)
        # Tells this database from a copy of it, and holds no password.
        self.address = f"{url.host or ''}:{url.port or ''}/{url.database}"
        self._objects = objects
        self._clock = clock
        self._copiers = [(copy, threading.Lock()) for copy in (self._copy_to_store, self._copy_to_backups)]

    @contextmanager
    def write(self) -> Iterator[Session]:
        with super().write() as session:
            changes = Changes(session)
            yield session
            is_recorded = entries.record(session, changes, self._clock())
        if is_recorded:
            self.copy_journal()

    def copy_journal(self) -> None:
        """Copies each entry to where it is still missing. It never fails: the sweep calls it again."""
        threads = [threading.Thread(target=_attempt, args=copier, daemon=True) for copier in self._copiers]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(PATIENCE_SECONDS)

    def _copy_to_store(self) -> None:
        self._copy(self._objects, JournalEntry.in_store)

    def _copy_to_backups(self) -> None:
        with self.glance() as session:
            query = select(Project, LastBackup.folder).join(LastBackup).where(LastBackup.database == self.address)
            backed_up = session.execute(query).all()
        for project, folder in backed_up:
            self._copy_to_backup(project, Path(folder))

    def _copy_to_backup(self, project: Project, folder: Path) -> None:
        # A folder that is out of reach is usual: under Compose, only the backup's own container mounts it.
        if marker.lists(folder, project):
            self._copy(lambda: Folder(folder / "objects"), JournalEntry.in_backup, Project.id == project.id)

    def _copy(
        self, target: Callable[[], Objects], is_there: InstrumentedAttribute[bool], *which: ColumnElement[bool]
    ) -> None:
        query = select(JournalEntry.id, Project.name, JournalEntry.content).join(Project).where(~is_there, *which)
        with self.glance() as session:
            waiting = session.execute(query.order_by(JournalEntry.recorded_at)).all()
        for entry_id, project, content in waiting:
            copies.put(target(), project, content)
            with self.write() as session:
                session.execute(update(JournalEntry).where(JournalEntry.id == entry_id).values({is_there: True}))


def _attempt(copy: Callable[[], None], turn: threading.Lock) -> None:
    if not turn.acquire(timeout=PATIENCE_SECONDS):
        return
    try:
        copy()
    except (RatoonError, OSError) as error:
        log.warning("the journal could not be copied, and the sweep will try again: %s", error)
    finally:
        turn.release()
