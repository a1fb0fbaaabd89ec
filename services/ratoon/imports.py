"""Adds the operator's own photos as verified observations. Running it again adds only what is missing."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial

from ratoon import increments, ingest, jobs, projects, readiness, taxa, verdicts
from ratoon.class_folders import LabelledFile, Skipped
from ratoon.ingest import StoredPhoto
from ratoon.stores import Stores
from ratoon.submission import Submission
from ratoon.tables import State
from ratoon_edge.errors import PhotoError

# Small enough that uploads never wait long for the project's lock.
BATCH = 64
# A project's first run follows an import by itself, once it seems that no other import or `ratoon train` will.
FIRST_RUN_DELAY = timedelta(minutes=2)


@dataclass
class ImportReport:
    imported: int = 0
    duplicates: int = 0
    skipped: list[Skipped] = field(default_factory=list)


def import_files(
    stores: Stores, name: str, files: Sequence[LabelledFile], show: Callable[[int], None] = lambda _: None
) -> ImportReport:
    with stores.database.read() as session:
        projects.find(session, name)
    report = ImportReport()
    with ThreadPoolExecutor(2 * stores.config.threads) as threads:
        for start in range(0, len(files), BATCH):
            batch = files[start : start + BATCH]
            stored = threads.map(partial(_store, stores, name), batch)
            _record(stores, name, list(zip(batch, stored, strict=True)), report)
            show(start + len(batch))
    # Sealed once, at the end, so that no run starts on the first few classes alone.
    with stores.database.write() as session:
        project, now = projects.find(session, name, lock=True), stores.clock()
        is_queued = increments.advance(session, project, now)
        if report.imported and not (is_queued or project.version or readiness.needs(session, project)):
            jobs.queue_run(session, project, now, "import").due_at = now + FIRST_RUN_DELAY
    return report


def _store(stores: Stores, name: str, file: LabelledFile) -> StoredPhoto | Skipped:
    try:
        return ingest.store_photo(stores, name, file.read())
    except PhotoError as error:
        return Skipped(file.where, str(error))


def _record(
    stores: Stores, name: str, batch: list[tuple[LabelledFile, StoredPhoto | Skipped]], report: ImportReport
) -> None:
    now = stores.clock()
    with stores.database.write() as session:
        project = projects.find(session, name, lock=True)
        for file, photo in batch:
            if isinstance(photo, Skipped):
                report.skipped.append(photo)
                continue
            earlier = ingest.with_content(session, project, photo.sha256)
            if len(taxa.meanings(session, project, file.label)) > 1:
                report.skipped.append(
                    Skipped(file.where, f"several taxa are called {file.label!r}; use the scientific name")
                )
            elif earlier is None or earlier.state == State.PENDING:
                observation = earlier or ingest.add(session, project, photo, Submission(label=file.label), None, now)
                taxon = taxa.resolve(session, project, file.label)
                verdicts.settle(session, project, observation, State.VERIFIED, now, taxon, "import")
                report.imported += 1
            elif earlier.erased:
                report.skipped.append(Skipped(file.where, "its contributor had this photo erased"))
                stores.photos(name).delete(photo.sha256)
            elif earlier.taxon and earlier.taxon is not taxa.named(session, project, file.label):
                reason = f"the same photo is already in the project as {earlier.taxon.name!r}"
                report.skipped.append(Skipped(file.where, reason))
            else:
                report.duplicates += 1
