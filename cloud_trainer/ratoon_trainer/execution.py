"""Carries out a claimed job while a thread renews its lease. Workers and `ratoon train` both come here."""

import contextlib
import logging
import threading
import time
from collections.abc import Mapping
from typing import Any

from ratoon import jobs, projects
from ratoon.errors import Unavailable
from ratoon.jobs import Claim, LeaseLost
from ratoon.stores import Stores
from ratoon_edge.errors import RatoonError
from ratoon_trainer.pool import Progress
from ratoon_trainer.run import run

log = logging.getLogger(__name__)


class Heartbeat(threading.Thread):
    def __init__(self, stores: Stores, claim: Claim, show: Progress | None) -> None:
        super().__init__(daemon=True)
        self.stop = threading.Event()
        self._stores = stores
        self._claim = claim
        self._show = show
        self._progress: dict[str, Any] | None = None
        self._lost: LeaseLost | None = None

    def report(self, stage: str, done: int, total: int) -> None:
        if self._lost:
            raise self._lost
        self._progress = {"stage": stage, "done": done, "total": total}
        if self._show:
            self._show(stage, done, total)

    def run(self) -> None:
        while not self.stop.wait(min(2.0, self._stores.config.lease_seconds / 4)):
            try:
                jobs.renew(self._stores, self._claim, self._progress)
            except LeaseLost as lost:
                self._lost = lost
                return
            except Unavailable as outage:
                log.warning("could not renew the lease: %s", outage)


def execute(stores: Stores, claim: Claim, show: Progress | None = None) -> dict[str, Any]:
    """A failure is recorded on the job, and raised."""
    heartbeat = Heartbeat(stores, claim, show)
    heartbeat.start()
    try:
        return run(stores, claim, heartbeat.report)
    except BaseException as error:
        cause = str(error) if isinstance(error, RatoonError) else repr(error)
        with contextlib.suppress(LeaseLost):
            jobs.fail(stores, claim, "it was interrupted" if isinstance(error, KeyboardInterrupt) else cause)
        raise
    finally:
        heartbeat.stop.set()
        heartbeat.join()


def train_now(
    stores: Stores, name: str, settings: Mapping[str, object], show: Progress | None = None
) -> dict[str, Any]:
    """Runs in this process, after any run that holds the project. `settings` apply to this run only."""
    while True:
        with stores.database.write() as session:
            project = projects.find(session, name, lock=True)
            project.settings.changed(settings)
            claim = None
            if not jobs.is_busy(session, project, stores.clock()):
                job = jobs.queue_run(session, project, stores.clock(), trigger="manual", settings=dict(settings))
                claim = jobs.claim(stores, session, job.id)
        if claim:
            return execute(stores, claim, show)
        if show:
            show("waiting for another run", 0, 1)
        time.sleep(0.5)
