"""Carries out a claimed job while a thread renews its lease. Workers and commands both come here."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from importlib import import_module
from typing import Any, TypeVar, cast

from sqlalchemy.orm import Session

from ratoon import jobs, projects
from ratoon.errors import Conflict, Unavailable
from ratoon.jobs import Claim, LeaseLost
from ratoon.stores import Stores
from ratoon.tables import Job, JobState, Project
from ratoon.upkeep import checks
from ratoon_edge.errors import PhotoError, RatoonError
from ratoon_trainer import team
from ratoon_trainer.pool import Progress
from ratoon_trainer.runs.snapshot import Snapshot, checkpoints_of

T = TypeVar("T")

# A job that reports nothing for this long has hung, and its lease is left to end.
HUNG_SECONDS = 2 * 3600

log = logging.getLogger(__name__)


class Heartbeat(threading.Thread):
    def __init__(self, stores: Stores, claim: Claim, show: Progress) -> None:
        super().__init__(daemon=True)
        self.stop = threading.Event()
        self._stores = stores
        self._claim = claim
        self._show = show
        self._progress: dict[str, Any] | None = None
        self._lost: LeaseLost | None = None
        self._heard = time.monotonic()
        # When the present count began, where it stood then, and its total.
        self._since = (stores.clock(), 0, 0)

    def report(self, stage: str, done: int, total: int) -> None:
        if self._lost:
            raise self._lost
        self._heard = time.monotonic()
        now = self._stores.clock()
        if total != self._since[2] or done < self._since[1]:
            self._since = (now, done, total)
        finish = estimated_finish(self._since[0], now, done - self._since[1], total - done)
        self._progress = {"stage": stage, "done": done, "total": total, "finish": finish and finish.isoformat()}
        self._show(stage, done, total)

    def run(self) -> None:
        while not self.stop.wait(min(2.0, self._stores.config.lease_seconds / 4)):
            if time.monotonic() - self._heard > HUNG_SECONDS:
                return
            try:
                jobs.renew(self._stores, self._claim, self._progress)
            except LeaseLost as lost:
                self._lost = lost
                return
            except Unavailable as outage:
                log.warning("could not renew the lease: %s", outage)


def estimated_finish(start: datetime, now: datetime, done: int, left: int) -> datetime | None:
    return (
        (now + timedelta(seconds=(now - start).total_seconds() * left / done)).replace(microsecond=0) if done else None
    )


def execute(stores: Stores, claim: Claim, show: Progress = lambda *_: None) -> dict[str, Any]:
    """A failure is recorded on the job, and raised."""
    heartbeat = Heartbeat(stores, claim, show)
    heartbeat.start()
    try:
        job = job_of(stores, claim)
        # Each kind of job is a module, imported only now, since some of them load torch.
        handler = import_module(f"ratoon_trainer.runs.{'release' if job.kind == 'run' else job.kind}")
        with stores.database.read() as session:
            project = session.get_one(Project, job.project_id).name
        try:
            result: dict[str, Any] = handler.run(stores, claim, heartbeat.report)
        except PhotoError:
            # A team's processes are out of step by now, so there the next attempt goes on.
            if job.kind == "share" or not checks.set_aside(stores, project, heartbeat.report) or team.size() > 1:
                raise
            result = handler.run(stores, claim, heartbeat.report)
        if job.kind in ("run", "deep"):
            _drop_checkpoints(stores, project, job)
        return result
    except BaseException as error:
        cause = str(error) if isinstance(error, RatoonError) else repr(error)
        with contextlib.suppress(LeaseLost, Unavailable):
            jobs.fail(
                stores,
                claim,
                "it was interrupted" if isinstance(error, KeyboardInterrupt) else cause,
                isinstance(error, Unavailable),
            )
        raise
    finally:
        heartbeat.stop.set()
        heartbeat.join()


def job_of(stores: Stores, claim: Claim) -> Job:
    with stores.database.glance() as session:
        if (job := session.get(Job, claim.job_id)) is None:
            raise LeaseLost(f"run {claim.job_id} was cancelled")
        return job


def _drop_checkpoints(stores: Stores, project: str, job: Job) -> None:
    """The job is done, so an outage must not fail it; the daily clean-up takes what is left."""
    with contextlib.suppress(Unavailable):
        for key in stores.objects.keys(checkpoints_of(stores, project, job.kind)):
            stores.objects.delete(key)


def as_team(stores: Stores, lead: Callable[[], T]) -> T | None:
    """Under torchrun, the first process calls `lead`, and the others help with each deep run that it comes to."""
    if team.size() == 1:
        return lead()
    from ratoon_trainer.runs.deep import assist

    with team.joined():
        result = None if team.rank() else lead()
        while data := team.of_leader(cast("Snapshot | None", None)):
            try:
                assist(stores, data)
            except PhotoError:
                checks.set_aside(stores, data.project, lambda *_: None)
                raise
        return result


def work_until_idle(stores: Stores) -> list[dict[str, Any]]:
    """Does in this process what a worker would, and returns each job's result."""
    return [execute(stores, claim) for claim in iter(lambda: jobs.claim_next(stores), None)]


def do_now(
    stores: Stores, name: str, queue: Callable[[Session, Project], Job], show: Progress = lambda *_: None
) -> dict[str, Any]:
    """Queues a job and sees it through, with the job that it hands on to: here, unless a worker gets to it first."""
    with stores.database.write() as session:
        job_id = queue(session, projects.find(session, name, lock=True)).id
    while True:
        if claim := jobs.claim(stores, job_id):
            execute(stores, claim, show)
        with stores.database.read() as session:
            job = session.get_one(Job, job_id)
        if job.result and "next" not in job.result:
            if (patching := job.result.get("patch_job")) and (claim := jobs.claim(stores, patching)):
                execute(stores, claim, show)
            return job.result
        if job.result:
            job_id = job.result["next"]
        elif job.state in jobs.UNFINISHED:
            progress = job.progress or {"stage": "waiting for another run", "done": 0, "total": 1}
            show(progress["stage"], progress["done"], progress["total"])
            time.sleep(0.5)
        else:
            raise Conflict(f"run {job_id} was cancelled" if job.state == JobState.CANCELLED else str(job.error))


def train_now(
    stores: Stores, name: str, settings: Mapping[str, object], show: Progress = lambda *_: None
) -> dict[str, Any]:
    """`settings` apply to this run only. With nothing new to refit, it takes up the deep run that `auto` queued."""

    def queue(session: Session, project: Project) -> Job:
        deep, last = (jobs.latest(session, project, kind) for kind in ("deep", "run"))
        if deep and deep.state == JobState.QUEUED and not deep.error:
            is_current = last and last.result and last.result.get("revision") == project.revision
            if settings == {"strategy": "deep"} or (is_current and not settings):
                return deep
        return jobs.queue_run(session, project, stores.clock(), "manual", settings)

    return do_now(stores, name, queue, show)
