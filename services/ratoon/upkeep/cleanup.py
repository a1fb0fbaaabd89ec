"""Deletes what no row refers to, and photos that were rejected or withdrawn long enough ago.

An object is stored before its row, so only orphans that have been left alone for long are taken.
"""

from collections import Counter
from collections.abc import Callable
from datetime import datetime, timedelta

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from ratoon import jobs, projects, releases
from ratoon.batching import chunks
from ratoon.stores import Stores
from ratoon.tables import Event, Job, Observation, Patch, Project
from ratoon.upkeep import discards, inventory

GRACE, INTERVAL = timedelta(days=7), timedelta(days=1)
# Patches into this many models stay, which is more than a manifest lists. A device can do without any.
PATCHED_RELEASES = 20
# Starts the name of a teacher's folder of embeddings.
TEACHER = "teacher-"


def is_due(session: Session, project: Project, now: datetime) -> bool:
    last = jobs.latest(session, project, "cleanup")
    since = last.finished_at if last else project.created_at
    return since is not None and now - since >= INTERVAL


def clean(stores: Stores, name: str, show: Callable[[str, int, int], None], dry_run: bool = False) -> dict[str, int]:
    """How many objects of each kind went, and their `bytes`."""
    now, objects, freed = stores.clock(), stores.objects, Counter(photos=0, models=0, scratch=0, bytes=0)
    if not dry_run:
        with stores.database.write() as session:
            project = projects.find(session, name, lock=True)
            _drop_rows(session, project, now)
            discards.mark_freed(session, project, now)
    with stores.database.read() as session:
        project = projects.find(session, name)
        needed = {need.digest for need in inventory.models(session, project)}
        encoders = _encoders_in_use(session, project)

    def remove(kind: str, key: str, since: datetime) -> None:
        # Looked at again, since sending the same bytes anew makes an old object young.
        if (stored := objects.stat(key)) and since < stored.modified < now - GRACE:
            freed.update({kind: 1, "bytes": stored.size})
            if not dry_run:
                objects.delete(key)

    for number, chunk in enumerate(chunks(objects.listing(stores.photos(name).prefix), 1000)):
        show("looking for orphans", number, number + 1)
        with stores.database.read() as session:
            own = select(Observation.sha256).where(Observation.project_id == project.id, ~Observation.erased)
            own = own.where(Observation.sha256.in_([key.rpartition("/")[2] for key in chunk]))
            known = set(session.scalars(own))
            discarded = session.scalars(own.where(Observation.freed | discards.is_due(project, now))).all()
        for stored in filter(None, (objects.stat(stores.photos(name).key(digest)) for digest in discarded)):
            freed.update(photos=1, bytes=stored.size)
        if not dry_run:
            discards.delete_objects(stores, name, discarded)
        for key in (key for key in chunk if key.rpartition("/")[2] not in known):
            remove("photos", key, project.recorded_since)
    # A shard's list sorts after its rows, and goes before them.
    for key in sorted(objects.listing(stores.models(name).prefix), reverse=True):
        *_, folder, encoder, digest = key.split("/")
        is_in_use = (encoder in encoders or encoder.startswith(TEACHER)) and not digest.startswith(".")
        if not (is_in_use if folder == "embeddings" else digest in needed):
            remove("models", key, project.created_at)
    for key in objects.listing(stores.scratch(name)):
        remove("scratch", key, project.created_at)
    return dict(freed)


def _drop_rows(session: Session, project: Project, now: datetime) -> None:
    live = {release.weights_version for release in releases.listed(session, project) if not release.reverted}
    kept = sorted(version for version in live if version <= project.stable_version)[-PATCHED_RELEASES:]
    old = delete(Patch).where(Patch.project_id == project.id, Patch.to_version < min(kept, default=0))
    if session.scalars(old.returning(Patch.id)).all():
        project.expires_at = None
    session.execute(delete(Event).where(Event.project_id == project.id, Event.created_at < now - GRACE))
    # A refused candidate can be released only on top of the incumbent that it was gated against.
    incumbent = [project.version, *session.scalars(releases.with_same_weights(project, project.version))]
    outdated = (Job.draft["parent"].as_integer().not_in(incumbent), Job.finished_at < now - GRACE)
    session.execute(update(Job).where(Job.project_id == project.id, *outdated).values(draft=None))
    chores = (Job.project_id == project.id, Job.kind.in_(("share", "cleanup")))
    session.execute(delete(Job).where(*chores, Job.finished_at < now - GRACE))


def _encoders_in_use(session: Session, project: Project) -> set[str | None]:
    """The embeddings of any other are only a cache, which a rollback that far would fill again."""
    live = (project.version, project.stable_version, project.fallback_version)
    parts = [one.parts for one in releases.listed(session, project) if one.version in live]
    parts += [handed.request["parts"] for handed in [jobs.last_handover(session, project)] if handed]
    return {one.get("encoder") for one in parts}
