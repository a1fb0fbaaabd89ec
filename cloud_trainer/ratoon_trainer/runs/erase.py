"""Removes photos' bytes, and their embeddings under every encoder and teacher."""

from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import select

from ratoon import jobs
from ratoon.jobs import Claim
from ratoon.stores import Stores
from ratoon.tables import Job, JobState, Project
from ratoon_trainer import embeddings
from ratoon_trainer.pool import Progress

AGAIN = timedelta(minutes=5)


def run(stores: Stores, claim: Claim, progress: Progress) -> dict[str, Any]:
    with stores.database.read() as session:
        job = session.get_one(Job, claim.job_id)
        project = session.get_one(Project, job.project_id)
        asked_at = datetime.fromisoformat(job.request.get("asked_at", job.created_at.isoformat()))
        running = select(Job.id).where(Job.project_id == project.id, Job.state == JobState.RUNNING, Job.id != job.id)
        is_overlapped = session.scalar(running.where(Job.started_at <= asked_at).limit(1)) is not None
    photos = job.request["photos"]
    # A run that began earlier may yet embed these photos, or need them; so this waits until it has ended.
    if not is_overlapped:
        for photo in photos:
            stores.photos(project.name).delete(photo)
        # A run that goes on from a checkpoint would still carry what it learnt from them.
        for key in stores.objects.keys(stores.scratch(project.name)):
            if "/checkpoints-" in key:
                stores.objects.delete(key)
        embeddings.erase(stores.models(project.name), set(photos))
    with stores.database.write() as session:
        job, now = jobs.held(session, claim), stores.clock()
        if is_overlapped:
            again = jobs.queue(
                session, project, "erase", now, job.trigger, photos=photos, asked_at=asked_at.isoformat()
            )
            again.due_at = now + AGAIN
        return jobs.finish(job, {"erased": 0 if is_overlapped else len(photos)}, now)
