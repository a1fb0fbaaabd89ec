"""A backup is an embedded home, so backing up and restoring are one copy between two sets of stores.

The rows are of one instant. Objects never change and are copied first, so a backup whose rows are in place is whole.
A restore first applies to the rows what the journal has recorded since.
"""

import fcntl
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from datetime import timedelta
from enum import Enum, auto
from pathlib import Path

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from ratoon import keys, projects, publishing
from ratoon.batching import ahead, chunks
from ratoon.config import DATABASE_FILE, Config
from ratoon.database import copy_rows
from ratoon.errors import Conflict, Invalid, Unavailable
from ratoon.journal import copies
from ratoon.objects import Folder, Objects, Shelf
from ratoon.stores import Stores
from ratoon.tables import Base, Job, Project
from ratoon.tables.journal import JournalEntry, LastBackup
from ratoon.upkeep import catching_up, inventory, last_backup, marker
from ratoon.upkeep.checks import FEW, MOST_LOST
from ratoon.upkeep.inventory import Need
from ratoon_edge.clock import Clock
from ratoon_edge.durable import make_folder, move_durably

Show = Callable[[str, int, int], None]

# Room for a clock that was set back.
MARGIN = timedelta(seconds=100)


@dataclass
class Report:
    projects: list[str] = field(default_factory=list)
    objects: int = 0
    # The others were there already.
    copied: int = 0
    missing: list[str] = field(default_factory=list)
    # Were there already, but damaged, and were copied anew.
    repaired: list[str] = field(default_factory=list)
    # What the operator has to know, such as what a restore replayed.
    notes: list[str] = field(default_factory=list)
    # Curators' and admins' tokens that a restore revoked because its journal may be incomplete.
    revoked_staff: int = 0


class Transfer(Enum):
    """What became of one object."""

    WHOLE = auto()
    COPIED = auto()
    REPAIRED = auto()
    MISSING = auto()


def backup(stores: Stores, folder: Path, show: Show) -> Report:
    """Into a new folder, or over an earlier backup, of which only what has changed is written."""
    is_filled = folder.exists() and any(path.name != "lost+found" for path in folder.iterdir())
    if is_filled and not (folder / marker.NAME).exists():
        raise Conflict(f"{folder} holds something other than a backup; give a new folder")
    if folder.resolve() == stores.config.home.resolve() or (folder / f"{DATABASE_FILE}-wal").exists():
        raise Conflict(f"{folder} is in use as a home; back up into another folder")
    make_folder(folder)
    folder.chmod(0o700)
    with (folder / marker.NAME).open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise Conflict(f"another backup is writing to {folder}") from error
        report = _back_up(stores, folder, show)
        # An erasure or a new key may have taken something away since the rows were read.
        if not report.missing:
            return report
        again = _back_up(stores, folder, show)
        return replace(again, copied=report.copied + again.copied, repaired=report.repaired + again.repaired)


def _back_up(stores: Stores, folder: Path, show: Show) -> Report:
    shutil.rmtree(unfinished := folder / ".unfinished", ignore_errors=True)
    objects, config = Folder(folder / "objects"), Config.embedded(folder)
    with Stores(Config.embedded(unfinished)) as rows:
        with stores.database.read() as source, rows.database.write() as copy:
            marker.claim(folder, source.scalars(select(Project)).all())
            copy_rows(source, copy, Base.metadata.sorted_tables, show)
        report, kept = _copy(rows, stores.objects, stores.config, objects, config, show)
        with rows.database.read() as session:
            records = {
                project.name: (_record(stores, project, folder), _journal_digests(session, project))
                for project in session.scalars(select(Project)).all()
            }
        _remember(rows, records.values())
    with closing(sqlite3.connect(unfinished / DATABASE_FILE)) as database:
        # In one file, which opens on read-only media too.
        database.execute("PRAGMA journal_mode = DELETE")
    move_durably(unfinished / DATABASE_FILE, folder / DATABASE_FILE)
    shutil.rmtree(unfinished)
    _prune(objects, kept, {name: digests for name, (_, digests) in records.items()})
    try:
        _remember(stores, records.values())
    except Unavailable as error:
        report.notes.append(f"the backup is whole, but the service will not add its journal to it: {error}")
    stores.database.copy_journal()
    return report


def _record(stores: Stores, project: Project, folder: Path) -> LastBackup:
    try:
        store_id = copies.ensure_store_id(stores.objects, project.name)
    except Unavailable:  # A store that is full can still be backed up.
        store_id = None
    is_key_held = project.public_key and keys.is_whole(Config.embedded(folder), project.name, project.public_key)
    return LastBackup(
        project_id=project.id,
        made_at=stores.clock(),
        folder=str(folder.absolute()),
        database=stores.database.address,
        store_id=store_id,
        key_id=last_backup.key_id(project) if is_key_held else None,
    )


def _journal_digests(session: Session, project: Project) -> Sequence[str]:
    return session.scalars(select(JournalEntry.sha256).where(JournalEntry.project_id == project.id)).all()


def _remember(stores: Stores, records: Iterable[tuple[LastBackup, Sequence[str]]]) -> None:
    with stores.database.write() as session:
        for record, digests in records:
            last_backup.remember(session, record, digests)


def _prune(objects: Objects, kept: set[str], journals: Mapping[str, Sequence[str]]) -> None:
    """Deletes what the rows do not need, erased photos included. Journal entries stay until the rows hold them."""
    for name, digests in journals.items():
        for digest in digests:
            objects.delete(copies.key(name, digest))
    spared = tuple(f"{copies.prefix(name)}/" for name in journals)
    for key in objects.listing(""):
        if key not in kept and not key.startswith(spared):
            objects.delete(key)


def restore(
    stores: Stores, folder: Path, show: Show, reuses_objects: bool = False, keeps_staff: bool = False
) -> Report:
    """From a backup or an embedded home, which is left as it is, into stores that have no project.

    `keeps_staff` is the operator's word that the service has not run since the backup was made.
    """
    with stores.database.read() as session:
        if names := projects.names(session):
            raise Conflict(
                f"these stores hold the project {names[0]!r} already; restore into an empty home or database"
            )
    with _rows_of(folder, stores.clock) as rows:
        source_objects, config = Folder(folder / "objects"), Config.embedded(folder)
        is_current = keeps_staff or not (folder / marker.NAME).exists()
        # Before anything is copied, so that what was erased never reaches the new stores.
        with rows.database.write() as session:
            outcomes = {
                project.name: catching_up.catch_up(stores, session, project, source_objects, is_current)
                for project in session.scalars(select(Project).order_by(Project.name)).all()
            }
        report, kept = _copy(rows, source_objects, config, stores.objects, stores.config, show)
        if len(report.missing) > max(FEW, MOST_LOST * report.objects):
            raise Invalid(f"{folder} lacks {len(report.missing)} of {report.objects} objects, so nothing was restored")
        for name, outcome in outcomes.items():
            report.notes += [f"{name}: {note}" for note in outcome.notes]
            report.revoked_staff += outcome.revoked_staff
            if not reuses_objects:
                _check_is_unused(stores, name, kept | {stores.photos(name).key(digest) for digest in outcome.erased})
        _copy_journal(rows, stores.objects)
        with rows.database.read() as source, stores.database.write() as session:
            copy_rows(source, session, Base.metadata.sorted_tables, show)
            session.execute(delete(Job).where(Job.kind == "share"))
            for project in session.scalars(select(Project)).all():
                _move_on(stores, project)
                publishing.sign_if_possible(stores, session, project)
    return report


def _check_is_unused(stores: Stores, name: str, expected: set[str]) -> None:
    """Two installations on one bucket would each clean away what the other has stored."""
    stored = (key for key in stores.objects.listing(name) if "/." not in key)
    if any(key not in expected and not key.startswith(f"{copies.prefix(name)}/") for key in stored):
        raise Conflict(
            "the object store holds more of these projects than the backup does;"
            " if nothing else uses it, give --reuse-objects"
        )


def _copy_journal(rows: Stores, objects: Objects) -> None:
    """The whole of it, since an older backup may be restored over this store one day."""
    with rows.database.write() as session:
        for name, entry in session.execute(select(Project.name, JournalEntry).join(JournalEntry)).all():
            copies.put(objects, name, entry.content)
            entry.in_store = True


def _move_on(stores: Stores, project: Project) -> None:
    """Past every number issued after the backup. Nobody knows those, but they rose no faster than the clock."""
    now = stores.clock()
    project.last_version = max(project.last_version, int((now + MARGIN - project.created_at).total_seconds()))
    project.sequence = max(project.sequence, publishing.sequence_at(now + MARGIN))
    project.expires_at, project.recorded_since = None, now


@contextmanager
def _rows_of(folder: Path, clock: Clock) -> Iterator[Stores]:
    """A copy, since opening a database brings its tables up to date."""
    if not (file := folder / DATABASE_FILE).is_file():
        raise Invalid(
            f"{folder} is no backup or embedded home, or its first backup never finished: it has no {DATABASE_FILE}"
        )
    with tempfile.TemporaryDirectory(prefix="ratoon-") as scratch:
        with (
            closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro", uri=True)) as source,
            closing(sqlite3.connect(Path(scratch) / DATABASE_FILE)) as copy,
        ):
            try:
                source.backup(copy)
                (finding,) = copy.execute("PRAGMA quick_check(1)").fetchone()
            except sqlite3.Error as error:
                raise Invalid(f"{file} cannot be read: {error}") from error
        if finding != "ok":
            raise Invalid(f"{file} is damaged, so restore another backup: {' '.join(finding.split())}")
        with Stores(Config.embedded(Path(scratch)), clock) as rows:
            yield rows


def _copy(
    rows: Stores, source: Objects, source_config: Config, target: Objects, config: Config, show: Show
) -> tuple[Report, set[str]]:
    """The keys and the objects that these rows need. Also returns the objects' keys."""
    report, kept = Report(), set[str]()
    with rows.database.read() as session:
        for project in session.scalars(select(Project).order_by(Project.name)).all():
            report.projects.append(name := project.name)
            if not keys.copy(project, source_config, config):
                report.missing.append(f"the signing key of {name}")
            for prefix, needs in (
                (rows.photos(name).prefix, list(inventory.photos(session, project))),
                (rows.models(name).prefix, inventory.models(session, project)),
            ):
                shelf = Shelf(target, prefix)
                kept.update(shelf.key(need.digest) for need in needs)
                report.objects += len(needs)
                for need, transfer in _transfer(Shelf(source, prefix), shelf, needs, show):
                    if transfer is Transfer.COPIED:
                        report.copied += 1
                    elif transfer is Transfer.REPAIRED:
                        report.repaired.append(f"{need.name}, in {name}")
                    elif transfer is Transfer.MISSING and not need.is_damaged:
                        report.missing.append(f"{need.name}, in {name}")
    return report, kept


def _transfer(source: Shelf, target: Shelf, needs: list[Need], show: Show) -> Iterator[tuple[Need, Transfer]]:
    """What the target has already is read and checked, since a file can rot on its disk."""
    there = set(target.objects.listing(target.prefix))

    def transfer(need: Need) -> Transfer:
        is_there = target.key(need.digest) in there
        if is_there and inventory.intact(target, need.digest) is not None:
            return Transfer.WHOLE
        if (content := inventory.intact(source, need.digest)) is None:
            return Transfer.MISSING
        target.put(content, need.digest)
        return Transfer.REPAIRED if is_there else Transfer.COPIED

    def transfer_all(chunk: list[Need]) -> list[tuple[Need, Transfer]]:
        return [(need, transfer(need)) for need in chunk]

    with ThreadPoolExecutor(8) as threads:
        for number, done in enumerate(ahead(threads, transfer_all, chunks(needs, 16), 8)):
            show("copying objects", 16 * number, len(needs))
            yield from done
