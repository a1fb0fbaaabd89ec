"""Runs an import. Running it again adds only what is missing, and fetches no photo twice.

The source is read through once before anything is written, so a file that cannot be read changes nothing.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from ratoon import flags, guards, increments, ingest, jobs, projects, publishing, readiness, taxon_edits
from ratoon.batching import ahead, chunks
from ratoon.errors import Invalid
from ratoon.importing import checklist, rehearsal
from ratoon.importing.downloads import Downloader, NotFetched
from ratoon.importing.entries import Entry, Item, Listed, Naming, Skipped
from ratoon.importing.recorder import Recorder, url_hash
from ratoon.importing.report import Report
from ratoon.importing.sources import Source
from ratoon.ingest import StoredPhoto
from ratoon.objects import sha256
from ratoon.stores import Stores
from ratoon.submission import check_fits
from ratoon.tables import Observation, Project, Taxon
from ratoon_edge.errors import PhotoError

# Small enough that uploads never wait long for the project's lock.
BATCH = 64
# A project's first run follows an import by itself, once it seems that no other import or `ratoon train` will.
FIRST_RUN_DELAY = timedelta(minutes=2)
UNLABELLED = "no class folder or table gives it a label; --unverified sends it to a curator"
UNCOUNTED = "it has no count; --unverified sends it to a curator"

_STORED = select(Observation.sha256).where(Observation.project_id == bindparam("project")).limit(1)
_BY = {name: _STORED.where(getattr(Observation, name) == bindparam("value")) for name in ("sha256", "url_hash")}

Prepared = tuple[Entry, StoredPhoto] | Listed | Skipped


@dataclass(frozen=True)
class Options:
    unverified: bool = False
    # Writes nothing to the project, and fetches nothing.
    dry_run: bool = False
    # Requests a second to each host.
    rate: float = 2.0
    # The operator's word that labels which are nearly known names are other plants.
    new_taxa: bool = False
    # Also fetches URLs that lead to this machine or its private networks.
    allow_private_urls: bool = False


def run(
    stores: Stores,
    name: str,
    source: Source,
    options: Options | None = None,
    show: Callable[[str, int, int], None] = lambda *_: None,
) -> Report:
    options = options or Options()
    with stores.database.read() as session:
        project = projects.find(session, name)
    project_id, settings = project.id, project.settings
    total, namings = 0, set[Naming]()
    listed = set[Naming]()
    for item in source.items():
        total += 1
        if not isinstance(item, Skipped) and item.taxon:
            namings.add(item.taxon)
        if isinstance(item, Listed):
            listed.add(item.taxon)
    if not total:
        raise Invalid("there is nothing to import: no photo, and no row below a header")
    with stores.database.read() as session:
        similar = checklist.similar_labels(session, project, {naming.name for naming in namings})
    recorder = Recorder(
        checklist.shared_names(namings), checklist.told_apart(listed), similar, options.unverified, options.new_taxa
    )
    recorder.report.columns, recorder.report.ignored_columns = source.titles, source.ignored

    with ExitStack() as stack:
        stores = stack.enter_context(rehearsal.copy_of(stores, name)) if options.dry_run else stores
        threads = stack.enter_context(ThreadPoolExecutor(2 * stores.config.threads))
        stack.callback(threads.shutdown, wait=False, cancel_futures=True)
        downloader = stack.enter_context(closing(Downloader(options.rate, options.allow_private_urls)))

        def prepare(item: Item) -> Prepared:
            if not isinstance(item, Entry):
                return item
            if item.taxon is None and item.details.count is None and recorder.is_verified(item):
                return Skipped(item.where, UNCOUNTED if settings.counts else UNLABELLED)
            try:
                check_fits(settings, item.taxon, item.details.count, item.modalities)
                return item, _photo(stores, name, project_id, item, None if options.dry_run else downloader)
            except (PhotoError, Invalid, NotFetched) as error:
                return Skipped(item.where, str(error))

        done = 0
        for batch in chunks(ahead(threads, prepare, source.items(), BATCH), BATCH):
            _record(stores, name, recorder, batch, options)
            show("checking" if options.dry_run else "importing", done := done + len(batch), total)
        _finish(stores, name, recorder, options)
    if not options.dry_run:
        publishing.catch_up(stores, name)
    return recorder.report


def _photo(stores: Stores, name: str, project_id: int, entry: Entry, downloader: Downloader | None) -> StoredPhoto:
    """With no downloader, nothing is stored, and a URL is taken on trust."""

    def stored(column: str, value: str | None) -> str | None:
        if value is None:
            return None
        with stores.database.read() as session:
            return session.scalar(_BY[column], {"project": project_id, "value": value})

    if digest := stored("sha256", entry.details.sha256) or stored("url_hash", url_hash(entry)):
        return StoredPhoto(digest)
    if not isinstance(entry.photo, str):
        content = entry.photo()
    elif downloader:
        content = downloader.get(entry.photo)
    else:
        return StoredPhoto(sha256(entry.photo.encode()))
    if stored("sha256", digest := sha256(content := entry.packed(content))):
        return StoredPhoto(digest)
    return ingest.store_photo(stores, name, content, digest) if downloader else ingest.examine(stores, content, digest)


def _record(stores: Stores, name: str, recorder: Recorder, batch: list[Prepared], options: Options) -> None:
    recorder.report.skipped += [one for one in batch if isinstance(one, Skipped)]
    with stores.database.write() as session:
        project, now = projects.find(session, name, lock=True), stores.clock()
        photos = [one for one in batch if isinstance(one, tuple)]
        rows = [one for one in batch if isinstance(one, Listed)]
        is_flagging = (
            rows
            or recorder.has_unmarked_names
            or any(entry.taxon and (entry.taxon.toxicity or entry.taxon.sensitive) for entry, _ in photos)
        )
        were_dangerous = guards.dangerous(session, project) if is_flagging else None
        added_before = recorder.added_taxa
        recorder.taxa(session, project, rows)
        if photos:
            recorder.mark_toxic(session, project)
        recorder.photos(session, project, photos, now)
        # In the same transaction as the flags, or an import that was cut off would never catch up on it.
        if were_dangerous is not None and not options.dry_run:
            taxon_edits.reopen(session, project, were_dangerous, now)
        # Spreading the flags reads every taxon, so it waits for the end. If that never comes, the sweep does it.
        if is_flagging or recorder.added_taxa > added_before:
            project.taxa_changed = True


def _finish(stores: Stores, name: str, recorder: Recorder, options: Options) -> None:
    with stores.database.write() as session:
        project, now = projects.find(session, name, lock=True), stores.clock()
        if project.taxa_changed or recorder.has_unmarked_names or recorder.has_look_alikes:
            were_dangerous = guards.dangerous(session, project)
            recorder.mark_toxic(session, project)
            recorder.pair_look_alikes(session, project)
            flags.spread(session, project)
            project.taxa_changed = bool(project.version)
            if not options.dry_run:
                taxon_edits.reopen(session, project, were_dangerous, now)
        if recorder.reached and not recorder.report.skipped and _marks_a_class(session, project):
            project.stored_settings = project.settings.changed({"toxic_list": "loaded"}).model_dump()
        # Sealed once, at the end, so that no run starts on the first few classes alone.
        is_queued = increments.advance(session, project, now)
        if recorder.report.imported and not (is_queued or project.version or readiness.needs(session, project)):
            jobs.queue_run(session, project, now, "import").due_at = now + FIRST_RUN_DELAY
    with stores.database.read() as session:
        project = projects.find(session, name)
        recorder.report.conclude(session, project, recorder.unmatched)
        reached = taxon_edits.classes_reached(session, project, recorder.reached)
        recorder.report.unreached = [toxic for toxic, classes in reached.items() if not classes]


def _marks_a_class(session: Session, project: Project) -> bool:
    """A list that has met none of the classes may well be spelt otherwise than they are."""
    own = select(Observation.id).join(Taxon).where(Observation.project_id == project.id).limit(1)
    return session.scalar(own) is None or session.scalar(own.where(Taxon.toxicity == "toxic")) is not None
