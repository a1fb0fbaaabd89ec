"""The trigger: verified observations are sealed into increments, and every K-th increment queues one run.

The counters live on the project's row and change only under its lock, in the transaction that queues the
run. So however many curators verify at once, exactly one of them seals an increment.
"""

from datetime import datetime, timedelta

from sqlalchemy.orm import Session

from ratoon import jobs
from ratoon.settings import Settings
from ratoon.tables import Increment, Observation, Project


def seal_cause(unsealed: int, since: datetime | None, now: datetime, settings: Settings) -> str | None:
    """Why the open increment is complete, if it is."""
    if since and now - since >= timedelta(days=settings.increment_days):
        return "age"
    return "count" if unsealed >= settings.increment_size else None


def until_next_run(project: Project) -> int:
    """How many more verified observations start a run."""
    settings = project.settings
    return max(1, (settings.k - project.increments_since_run) * settings.increment_size - project.unsealed)


def count(project: Project, observation: Observation, now: datetime) -> None:
    """Puts a changed verdict into the open increment."""
    project.revision += 1
    observation.revision = project.revision
    if observation.increment != project.increments + 1:
        observation.increment = project.increments + 1
        project.unsealed += 1
        project.unsealed_since = project.unsealed_since or now


def advance(session: Session, project: Project, now: datetime) -> bool:
    """Seals the open increment if it is complete, and says whether a run was queued."""
    settings = project.settings
    if cause := seal_cause(project.unsealed, project.unsealed_since, now, settings):
        project.increments += 1
        project.increments_since_run += 1
        session.add(
            Increment(
                project_id=project.id, number=project.increments, size=project.unsealed, sealed_by=cause, sealed_at=now
            )
        )
        project.unsealed, project.unsealed_since = 0, None
    if project.increments_since_run < settings.k:
        return False
    project.increments_since_run = 0
    jobs.queue_run(session, project, now, "increment", increment=project.increments)
    return True
