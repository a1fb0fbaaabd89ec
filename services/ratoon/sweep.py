"""Finds the work that no message announced: increments that have aged, lost wake-ups and ended leases."""

import logging
import time
from collections.abc import Callable

from sqlalchemy import select

from ratoon import increments, jobs, projects
from ratoon.stores import Stores
from ratoon.tables import Project

log = logging.getLogger(__name__)


def sweep(stores: Stores, wake: Callable[[], None]) -> None:
    now = stores.clock()
    with stores.database.read() as session:
        # A count is sealed by whoever completes it; sealing it here would train on half of an import.
        aged = [
            project.name
            for project in session.scalars(select(Project))
            if increments.seal_cause(project.unsealed, project.unsealed_since, now, project.settings) == "age"
        ]
    for name in aged:
        with stores.database.write() as session:
            increments.advance(session, projects.find(session, name, lock=True), now)
    with stores.database.read() as session:
        waiting = {(job.project_id, job.lane) for job in session.scalars(jobs.claimable(now))}
    for _ in waiting:
        wake()


def sweep_forever(stores: Stores, wake: Callable[[], None]) -> None:
    while True:
        try:
            sweep(stores, wake)
        except Exception:  # The sweep is what recovers from outages, so it has to outlast them.
            log.exception("the sweep failed, and will try again")
        time.sleep(stores.config.sweep_seconds)
