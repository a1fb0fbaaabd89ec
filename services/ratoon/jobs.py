"""All background work is a row in the jobs table.

A worker owns a job for as long as its lease lasts. Each claim raises `attempts`, and every write checks it,
so a worker that stalled past its lease can change nothing when it wakes. A project runs one job at a time in
each lane, so a deep run never holds up a refit; only the shares of a run's photos go side by side.
"""

import random
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Select, delete, exists, select
from sqlalchemy.orm import Session, aliased

from ratoon.errors import Conflict, Invalid, NotFound
from ratoon.stores import Stores
from ratoon.tables import Job, JobState, Lane, Project
from ratoon_edge import backoff

UNFINISHED = (JobState.QUEUED, JobState.RUNNING)
LANES = {
    "run": Lane.RELEASE,
    "override": Lane.RELEASE,
    "adopt": Lane.RELEASE,
    "erase": Lane.RELEASE,
    "patch": Lane.PATCH,
    "triage": Lane.TRIAGE,
    "deep": Lane.DEEP,
    "share": Lane.SHARE,
    "cleanup": Lane.CLEANUP,
}
# A deep run that fails after this long, time after time, is given up.
COSTLY, COSTLY_ATTEMPTS = timedelta(minutes=2), 3
# After this many, it may well be the job that kills its workers, and it backs off like any that fails.
FREE_SILENCES = 2


class LeaseLost(Conflict):
    pass


@dataclass(frozen=True)
class Claim:
    job_id: int
    attempt: int

    def is_current(self, job: Job) -> bool:
        return (job.state, job.attempts) == (JobState.RUNNING, self.attempt)


def queue(session: Session, project: Project, kind: str, now: datetime, trigger: str, **request: object) -> Job:
    job = Job(
        project_id=project.id,
        kind=kind,
        lane=LANES[kind],
        trigger=trigger,
        request=request,
        state=JobState.QUEUED,
        due_at=now,
        created_at=now,
    )
    session.add(job)
    session.flush()
    return job


def queue_run(
    session: Session,
    project: Project,
    now: datetime,
    trigger: str,
    settings: Mapping[str, object] | None = None,
    **request: object,
) -> Job:
    """`settings` hold for this run only. It replaces a run that is waiting to see whether more imports follow."""
    session.execute(delete(Job).where(Job.project_id == project.id, Job.trigger == "import", Job.attempts == 0))
    own = project.settings
    wanted = own.changed(settings or {})
    if wanted.task != own.task:
        raise Invalid(f"the project's task is {own.task}, and a run cannot have another")
    if changes := {name: value for name, value in wanted if value != getattr(own, name)}:
        request["settings"] = changes
    kind = "deep" if wanted.strategy == "deep" else "run"
    last = latest(session, project, kind) if trigger == "increment" else None
    if last and last.trigger == trigger and last.state == JobState.QUEUED and last.failures:
        # It will take in these observations too. Another would only fail beside it.
        last.request = request
        return last
    return queue(
        session, project, kind, now, trigger, **request | ({"revision": project.revision} if kind == "deep" else {})
    )


def find(session: Session, project: Project, job_id: int) -> Job:
    job = session.get(Job, job_id, with_for_update={"key_share": True})
    if job is None or job.project_id != project.id:
        raise NotFound(f"the project has no run {job_id}; `ratoon status` lists them")
    return job


def latest(session: Session, project: Project, kind: str) -> Job | None:
    return session.scalar(
        select(Job).where(Job.project_id == project.id, Job.kind == kind).order_by(Job.id.desc()).limit(1)
    )


def last_handover(session: Session, project: Project) -> Job | None:
    """The latest run that was given a deep run's encoder."""
    runs = select(Job).where(Job.project_id == project.id, Job.kind == "run", Job.trigger == "deep")
    return session.scalar(runs.order_by(Job.id.desc()).limit(1))


def claimable(now: datetime) -> Select[Job]:
    """Jobs that are due, or whose lease has ended, in lanes where no lease is held."""
    other = aliased(Job)
    same_lane = (other.project_id == Job.project_id, other.lane == Job.lane)
    leased = exists().where(*same_lane, other.state == JobState.RUNNING, other.due_at > now)
    return (
        select(Job)
        .where(Job.state.in_(UNFINISHED), Job.due_at <= now, (Job.lane == Lane.SHARE) | ~leased)
        .order_by(Job.id)
    )


def claim_next(stores: Stores, lanes: Collection[Lane] = tuple(Lane), trigger: str | None = None) -> Claim | None:
    query = claimable(stores.clock()).where(Job.lane.in_(lanes)).with_only_columns(Job.id).limit(100)
    with stores.database.glance() as session:
        candidates = session.scalars(query.where(Job.trigger == trigger) if trigger else query).all()
    return next(filter(None, (claim(stores, job_id) for job_id in candidates)), None)


def claim(stores: Stores, job_id: int) -> Claim | None:
    with stores.database.write() as session:
        owner = select(Job.project_id).where(Job.id == job_id).scalar_subquery()
        session.execute(select(Project.id).where(Project.id == owner).with_for_update(key_share=True))
        now = stores.clock()
        job = session.scalar(claimable(now).where(Job.id == job_id).with_for_update(key_share=True))
        if job is None:
            return None
        if job.state == JobState.RUNNING:
            job.failures, job.error = job.failures + 1, "its worker went silent"
            if job.failures > FREE_SILENCES:
                _put_off(session, job, now)
                return None
        job.state, job.started_at, job.progress = JobState.RUNNING, now, None
        job.attempts += 1
        job.due_at = now + timedelta(seconds=stores.config.lease_seconds)
        return Claim(job.id, job.attempts)


def held(session: Session, claim: Claim) -> Job:
    """The job, locked, provided that this claim is still the current one."""
    job = session.get(Job, claim.job_id, with_for_update={"key_share": True})
    if job is None or job.state == JobState.CANCELLED:
        raise LeaseLost(f"run {claim.job_id} was cancelled")
    if not claim.is_current(job):
        raise LeaseLost(f"run {job.id} is no longer this worker's: it was taken over or ended")
    return job


def is_alive(stores: Stores, claim: Claim) -> bool:
    with stores.database.glance() as session:
        job = session.get(Job, claim.job_id)
    return bool(job and claim.is_current(job) and job.due_at > stores.clock())


def renew(stores: Stores, claim: Claim, progress: dict[str, Any] | None) -> None:
    with stores.database.write() as session:
        job = held(session, claim)
        job.due_at = stores.clock() + timedelta(seconds=stores.config.lease_seconds)
        job.progress = progress


def finish(job: Job, result: dict[str, Any], now: datetime) -> dict[str, Any]:
    job.state, job.finished_at, job.result = JobState.DONE, now, {"run": job.id, **result}
    job.progress = job.error = None
    return job.result


def fail(stores: Stores, claim: Claim, cause: str, is_outage: bool = False) -> None:
    """Records the cause. A job that somebody waits for ends; any other is tried again, ever more slowly."""
    now = stores.clock()
    with stores.database.write() as session:
        job = held(session, claim)
        job.error, job.progress, job.failures = cause, None, job.failures + 1
        is_costly = job.kind == "deep" and now - (job.started_at or now) > COSTLY
        if job.trigger == "manual" or (is_costly and job.failures >= COSTLY_ATTEMPTS and not is_outage):
            drop_shares(session, job)
            job.state, job.finished_at = JobState.FAILED, now
        else:
            _put_off(session, job, now)


def give_back(stores: Stores, claim: Claim) -> None:
    """For a worker that is stopping. Another takes the job at once."""
    with stores.database.write() as session:
        job = held(session, claim)
        job.state, job.due_at, job.progress = JobState.QUEUED, stores.clock(), None
        drop_shares(session, job)


def cancel(session: Session, project: Project, job_id: int, now: datetime) -> Job:
    """A running job stops at its next heartbeat, and can publish nothing from now on."""
    job = find(session, project, job_id)
    if job.state not in UNFINISHED:
        raise Conflict(f"run {job_id} is {job.state} already")
    job.state, job.finished_at, job.progress, job.error = JobState.CANCELLED, now, None, None
    drop_shares(session, job)
    return job


def shares_trigger(run_id: int) -> str:
    return f"run {run_id}"


def drop_shares(session: Session, run: Job) -> None:
    shares = (Job.project_id == run.project_id, Job.kind == "share", Job.trigger == shares_trigger(run.id))
    session.execute(delete(Job).where(*shares))


def _put_off(session: Session, job: Job, now: datetime) -> None:
    job.state, job.due_at = JobState.QUEUED, now + timedelta(seconds=backoff.delay(job.failures, random.Random()))
    drop_shares(session, job)
