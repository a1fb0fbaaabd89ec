"""Removes photos' bytes, their embeddings under every encoder and teacher, and their rows' old versions."""

from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import select

from ratoon import jobs
from ratoon.jobs import Claim
from ratoon.stores import Stores
from ratoon.tables import Job, JobState, Project
from ratoon.upkeep import purging
from ratoon_trainer import embeddings
from ratoon_trainer.pool import Progress

AGAIN = timedelta(minutes=5)


def run(stores: Stores, claim: Claim, progress: Progress) -> dict[str, Any]:
    with stores.database.read() as session:
        job = session.get_one(Job, claim.job_id)
        project = session.get_one(Project, job.project_id)
        asked_at = datetime.fromisoformat(job.request.get("asked_at", job.created_at.isoformat()))
        others = select(Job.id).where(Job.project_id == project.id, Job.id != job.id).limit(1)
        running = others.where(Job.state == JobState.RUNNING, Job.started_at <= asked_at)
        is_overlapped = session.scalar(running) is not None
        waiting = others.where(Job.kind == "erase", Job.state == JobState.QUEUED, Job.due_at <= stores.clock())
        is_last = session.scalar(waiting) is None
    photos = job.request["photos"]
    # A run that began earlier may yet embed these photos, or need them; so this waits until it has ended.
    if photos and not is_overlapped:
        _delete_objects(stores, project, photos)
    left = photos if is_overlapped else []
    # Of several erasures in a row, the last purges for all. One that only waits for a run does so when that has ended.
    is_waiting = bool(left) and "asked_at" in job.request
    is_blocked = is_last and not is_waiting and not purging.purge(stores.database, purging.AT_ONCE)
    with stores.database.write() as session:
        job, now = jobs.held(session, claim), stores.clock()
        if left or is_blocked:
            again = jobs.queue(session, project, "erase", now, job.trigger, photos=left, asked_at=asked_at.isoformat())
            again.due_at = now + AGAIN
        return jobs.finish(job, {"erased": len(photos) - len(left)}, now)


def _delete_objects(stores: Stores, project: Project, photos: list[str]) -> None:
    for photo in photos:
        stores.photos(project.name).delete(photo)
    scratch = stores.objects.keys(stores.scratch(project.name))
    # Read after the listing, since a share's job exists before its result does.
    with stores.database.read() as session:
        shares = session.scalars(select(Job.id).where(Job.project_id == project.id, Job.kind == "share"))
        awaited = {f"{stores.scratch(project.name)}/share-{share}" for share in shares}
    for key in scratch:
        # A checkpoint carries what its run learnt from the photos, and a share that was left over their embeddings.
        if "/checkpoints-" in key or ("/share-" in key and key not in awaited):
            stores.objects.delete(key)
    embeddings.erase(stores.models(project.name), set(photos))
