"""A backup is an embedded home, so backing up and restoring are one copy between two sets of stores.

The rows are of one instant. Objects never change and are copied first, so a backup whose rows are in place is whole.
"""

import fcntl
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from sqlalchemy import delete, select

from ratoon import keys, projects, publishing
from ratoon.batching import ahead, chunks
from ratoon.config import DATABASE_FILE, Config
from ratoon.database import copy_rows
from ratoon.errors import Conflict, Invalid
from ratoon.objects import Folder, Objects, Shelf
from ratoon.stores import Stores
from ratoon.tables import Base, Job, Project
from ratoon.upkeep import inventory
from ratoon.upkeep.checks import FEW, MOST_LOST
from ratoon.upkeep.inventory import Need
from ratoon_edge.durable import make_folder, move_durably

Show = Callable[[str, int, int], None]

MARKER = "ratoon-backup"
# Room for a clock that was set back.
MARGIN = timedelta(seconds=100)


@dataclass
class Report:
    projects: list[str] = field(default_factory=list)
    objects: int = 0
    # The others were there already.
    copied: int = 0
    missing: list[str] = field(default_factory=list)


def backup(stores: Stores, folder: Path, show: Show) -> Report:
    """Into a new folder, or over an earlier backup, of which only what has changed is written."""
    if folder.exists() and {path.name for path in folder.iterdir()} - {"lost+found"} and not (folder / MARKER).exists():
        raise Conflict(f"{folder} holds something other than a backup; give a new folder")
    if folder.resolve() == stores.config.home.resolve() or (folder / f"{DATABASE_FILE}-wal").exists():
        raise Conflict(f"{folder} is in use as a home; back up into another folder")
    make_folder(folder)
    folder.chmod(0o700)
    with (folder / MARKER).open("a") as marker:
        try:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise Conflict(f"another backup is writing to {folder}") from error
        report = _back_up(stores, folder, show)
        # An erasure or a new key may have taken something away since the rows were read.
        return _back_up(stores, folder, show) if report.missing else report


def _back_up(stores: Stores, folder: Path, show: Show) -> Report:
    shutil.rmtree(unfinished := folder / ".unfinished", ignore_errors=True)
    objects, config = Folder(folder / "objects"), Config.embedded(folder)
    with Stores(Config.embedded(unfinished)) as rows:
        with stores.database.read() as source, rows.database.write() as copy:
            _check_is_of(folder, source.scalars(select(Project)).all())
            copy_rows(source, copy, Base.metadata.sorted_tables, show)
        report, kept = _copy(rows, stores.objects, stores.config, objects, config, show)
    with closing(sqlite3.connect(unfinished / DATABASE_FILE)) as database:
        # In one file, which opens on read-only media too.
        database.execute("PRAGMA journal_mode = DELETE")
    move_durably(unfinished / DATABASE_FILE, folder / DATABASE_FILE)
    shutil.rmtree(unfinished)
    # So that a photo that was erased leaves the backup too.
    for key in (key for key in objects.listing("") if key not in kept):
        objects.delete(key)
    return report


def _check_is_of(folder: Path, live: Sequence[Project]) -> None:
    """A scheduled backup of the wrong stores, or of emptied ones, must not replace a good one."""
    if not live:
        raise Invalid("these stores hold no project to back up; is RATOON_HOME or RATOON_DATABASE_URL right?")
    marker, names = folder / MARKER, {f"{one.name} {one.created_at.isoformat()}" for one in live}
    for name in set(marker.read_text().splitlines()) - names:
        raise Conflict(f"{folder} is a backup of other stores, with the project {name.split()[0]!r}; give a new folder")
    marker.write_text("\n".join(sorted(names)))


def restore(stores: Stores, folder: Path, show: Show, reuses_objects: bool = False) -> Report:
    """From a backup or an embedded home, which is left as it is, into stores that have no project."""
    with stores.database.read() as session:
        if names := projects.names(session):
            raise Conflict(
                f"these stores hold the project {names[0]!r} already; restore into an empty home or database"
            )
    with _rows_of(folder) as rows:
        source_objects, config = Folder(folder / "objects"), Config.embedded(folder)
        report, kept = _copy(rows, source_objects, config, stores.objects, stores.config, show)
        if len(report.missing) > max(FEW, MOST_LOST * report.objects):
            raise Invalid(f"{folder} lacks {len(report.missing)} of {report.objects} objects, so nothing was restored")
        # Two installations on one bucket would each clean away what the other has stored.
        others = (key for name in report.projects for key in stores.objects.listing(name) if "/." not in key)
        if not reuses_objects and any(key not in kept for key in others):
            raise Conflict(
                "the object store holds more of these projects than the backup does;"
                " if nothing else uses it, give --reuse-objects"
            )
        with rows.database.read() as source, stores.database.write() as session:
            copy_rows(source, session, Base.metadata.sorted_tables, show)
            session.execute(delete(Job).where(Job.kind == "share"))
            for project in session.scalars(select(Project)).all():
                _move_on(stores, project)
                publishing.sign_if_possible(stores, session, project)
    return report


def _move_on(stores: Stores, project: Project) -> None:
    """Past every number issued after the backup. Nobody knows those, but they rose no faster than the clock."""
    now = stores.clock()
    project.last_version = max(project.last_version, int((now + MARGIN - project.created_at).total_seconds()))
    project.sequence = max(project.sequence, publishing.sequence_at(now + MARGIN))
    project.expires_at, project.recorded_since = None, now


@contextmanager
def _rows_of(folder: Path) -> Iterator[Stores]:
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
            except sqlite3.Error as error:
                raise Invalid(f"{file} cannot be read: {error}") from error
        with Stores(Config.embedded(Path(scratch))) as rows:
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
                shelf, there = Shelf(target, prefix), set(target.listing(prefix))
                kept.update(shelf.key(need.digest) for need in needs)
                wanted = [need for need in needs if shelf.key(need.digest) not in there]
                missing = list(_transfer(Shelf(source, prefix), shelf, wanted, show))
                report.objects, report.copied = report.objects + len(needs), report.copied + len(wanted) - len(missing)
                report.missing += [f"{need.name}, in {name}" for need in missing if not need.is_damaged]
    return report, kept


def _transfer(source: Shelf, target: Shelf, needs: list[Need], show: Show) -> Iterator[Need]:
    """Yields those that are missing or damaged."""

    def copy(chunk: list[Need]) -> list[Need]:
        return [
            need
            for need in chunk
            if not ((content := inventory.intact(source, need.digest)) and target.put(content, need.digest))
        ]

    with ThreadPoolExecutor(8) as threads:
        for number, missing in enumerate(ahead(threads, copy, chunks(needs, 16), 8)):
            show("copying objects", 16 * number, len(needs))
            yield from missing
