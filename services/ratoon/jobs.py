"""All background work is a row in the jobs table.

A worker owns a job for as long as its lease lasts. Each claim raises `attempts`, and every write checks it,
so a worker that stalled past its lease can change nothing when it wakes. A project runs one job at a time.
"""

import random
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Exists, Select, exists, select
from sqlalchemy.orm import Session, aliased

from ratoon.errors import Conflict
from ratoon.stores import Stores
from ratoon.tables import Job, JobState, Project
from ratoon_edge import backoff

UNFINISHED = (JobState.QUEUED, JobState.RUNNING)


class LeaseLost(Conflict):
    pass


@dataclass(frozen=True)
class Claim:
    job_id: int
    attempt: int


def queue_run(session: Session, project: Project, now: datetime, trigger: str, **request: object) -> Job:
    job = Job(
        project_id=project.id,
        kind="run",
        request={"trigger": trigger, **request},
        state=JobState.QUEUED,
        due_at=now,
        created_at=now,
    )
    session.add(job)
    session.flush()
    return job


def claimable(now: datetime) -> Select[int, int]:
    """Jobs that are due, or whose lease has ended, in projects where no lease is held."""
    due = select(Job.id, Job.project_id).where(Job.state.in_(UNFINISHED), Job.due_at <= now)
    return due.where(~_leased(Job.project_id, now)).order_by(Job.id)


def is_busy(session: Session, project: Project, now: datetime) -> bool:
    return bool(session.scalar(select(_leased(project.id, now))))


def _leased(project_id: object, now: datetime) -> Exists:
    other = aliased(Job)
    return exists().where(other.project_id == project_id, other.state == JobState.RUNNING, other.due_at > now)


def claim_next(stores: Stores) -> Claim | None:
    with stores.database.read() as session:
        candidates = session.execute(claimable(stores.clock())).all()
    for job_id, project_id in candidates:
        with stores.database.write() as session:
            session.get_one(Project, project_id, with_for_update={"key_share": True})
            if taken := claim(stores, session, job_id):
                return taken
    return None


def claim(stores: Stores, session: Session, job_id: int) -> Claim | None:
    """The caller holds the project's lock."""
    job = session.get_one(Job, job_id, with_for_update={"key_share": True})
    now = stores.clock()
    if session.execute(claimable(now).where(Job.id == job_id)).first() is None:
        return None
    job.state, job.started_at, job.progress = JobState.RUNNING, now, None
    job.attempts += 1
    job.due_at = now + timedelta(seconds=stores.config.lease_seconds)
    return Claim(job.id, job.attempts)


def held(session: Session, claim: Claim) -> Job:
    """The job, locked, provided that this claim is still the current one."""
    job = session.get_one(Job, claim.job_id, with_for_update={"key_share": True})
    if (job.state, job.attempts) != (JobState.RUNNING, claim.attempt):
        raise LeaseLost(f"run {job.id} is no longer this worker's: it was taken over or ended")
    return job


def renew(stores: Stores, claim: Claim, progress: dict[str, Any] | None) -> None:
    with stores.database.write() as session:
        job = held(session, claim)
        job.due_at = stores.clock() + timedelta(seconds=stores.config.lease_seconds)
        job.progress = progress


def finish(job: Job, result: dict[str, Any], now: datetime) -> None:
    job.state, job.finished_at, job.result = JobState.DONE, now, result
    job.progress = job.error = None


def fail(stores: Stores, claim: Claim, cause: str) -> None:
    """Records the cause. A job that somebody waits for ends; any other is tried again, ever more slowly."""
    now = stores.clock()
    with stores.database.write() as session:
        job = held(session, claim)
        job.error, job.progress = cause, None
        if job.request["trigger"] == "manual":
            job.state, job.finished_at = JobState.FAILED, now
        else:
            job.state = JobState.QUEUED
            job.due_at = now + timedelta(seconds=backoff.delay(job.attempts, random.Random()))
