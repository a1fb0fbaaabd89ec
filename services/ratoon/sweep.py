"""Does what no request asks for: seals aged increments, moves rollouts, signs, wakes workers, sends events."""

import logging
import time
from collections.abc import Callable
from datetime import datetime

from sqlalchemy import select

from ratoon import events, increments, jobs, projects, publishing, rollouts, triage
from ratoon.errors import Unavailable
from ratoon.stores import Stores
from ratoon.tables import Job, Lane, Project
from ratoon.upkeep import cleanup

LONGEST_PAUSE = 30

log = logging.getLogger(__name__)


def sweep(stores: Stores, wake: Callable[[Lane], None]) -> None:
    now = stores.clock()
    with stores.database.read() as session:
        due = [
            project.name
            for project in session.scalars(select(Project)).all()
            if _has_aged(project, now)
            or publishing.needs_signing(project, now)
            or rollouts.is_due(session, project, now)
            or triage.is_due(session, project, now)
            or cleanup.is_due(session, project, now)
        ]
    for name in due:
        try:
            _tend(stores, name)
        except Unavailable as error:  # One project's missing key must not stop the others.
            log.error("%s", error)
        except Exception:
            log.exception("the sweep failed on the project %s, and will try again", name)
    with stores.database.read() as session:
        waiting = session.execute(
            jobs.claimable(now).with_only_columns(Job.project_id, Job.lane).order_by(None).distinct()
        ).all()
    for _, lane in waiting:
        wake(Lane(lane))
    stores.database.copy_journal()
    events.deliver(stores)


def sweep_forever(stores: Stores, wake: Callable[[Lane], None]) -> None:
    while True:
        start = time.monotonic()
        try:
            sweep(stores, wake)
        except Unavailable as outage:
            log.error("%s", outage)
        except Exception:  # The sweep is what recovers from outages, so it has to outlast them.
            log.exception("the sweep failed, and will try again")
        # On a very large installation, it must not keep the database busy.
        time.sleep(max(stores.config.sweep_seconds, min(5 * (time.monotonic() - start), LONGEST_PAUSE)))


def _has_aged(project: Project, now: datetime) -> bool:
    # A count is sealed by whoever completes it; sealing it here would train on half of an import.
    return increments.seal_cause(project.unsealed, project.unsealed_since, now, project.settings) == "age"


def _tend(stores: Stores, name: str) -> None:
    now = stores.clock()
    with stores.database.write() as session:
        project = projects.find(session, name, lock=True)
        if _has_aged(project, now):
            increments.advance(session, project, now)
        if triage.is_due(session, project, now):
            triage.queue(session, project, now)
        if cleanup.is_due(session, project, now):
            jobs.queue(session, project, "cleanup", now, "sweep")
        rollouts.advance(session, project, now)
        if publishing.needs_signing(project, now):
            publishing.sign(stores, session, project)
