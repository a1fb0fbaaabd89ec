"""The few figures that tell whether an installation needs its operator. They are over all projects, and name none."""

import json
import math
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from ratoon import descriptions, events, jobs, manifest, rollouts
from ratoon.tables import Event, Job, JobState, Observation, Project, State
from ratoon.upkeep import last_backup

DESCRIPTIONS = {
    "manifest_expiry_timestamp_seconds": "When the first of the projects' manifests expires",
    "manifest_life_share": "The least share of its life that any manifest has left",
    "manifests_behind": "Projects whose signed manifest lacks the last rollback, promotion or pause",
    "undelivered_warnings": "Toxic taxa that a model on offer should warn of, and does not yet",
    "failing_releases": "Releases on offer that too many devices report as failing",
    "job_wait_seconds": "How long the job that has waited longest for a worker has been due",
    "job_failures": "The most times that a job has failed that is unfinished, or was given up in the last day",
    "gate_refusals": "The most candidates in a row that a project's gate has refused",
    "pending_observations": "Observations that wait for review",
    "damaged_photos": "Photos that are missing from the object store, or damaged",
    "unsent_events": "Events that the webhook has yet to take",
    "restore_risks": "Keys that no backup holds, and journals that have not reached the object store",
}


def read(session: Session, now: datetime, has_webhook: bool) -> dict[str, float]:
    def one(figure: Any, *where: Any) -> Any:
        return session.scalar(select(figure).where(*where))

    released = session.scalars(select(Project).where(Project.version > 0)).all()
    manifests = [json.loads(project.manifest) for project in released]
    lives = [[datetime.fromisoformat(one[end]) for end in ("issued_at", "expires_at")] for one in manifests]
    given_up = (Job.state == JobState.FAILED) & (Job.finished_at > now - timedelta(days=1))
    due = session.scalar(jobs.claimable(now).with_only_columns(func.min(Job.due_at)).order_by(None))
    # Every index starts with the project.
    any_project = Observation.project_id.in_(select(Project.id))
    unsent = (Event.sent_at.is_(None), Event.created_at > now - events.TRIED_FOR)
    return {
        "manifest_expiry_timestamp_seconds": min((end.timestamp() for _, end in lives), default=math.inf),
        "manifest_life_share": min(((end - now) / (end - start) for start, end in lives if end > start), default=1),
        "manifests_behind": sum(manifest.offered(project) != manifest.intended(project) for project in released),
        "undelivered_warnings": sum(len(descriptions.undelivered(session, project)) for project in released),
        "failing_releases": sum(len(rollouts.failing(session, project, now)) for project in released),
        "job_wait_seconds": (now - (due or now)).total_seconds(),
        "job_failures": one(func.max(Job.failures), Job.state.in_(jobs.UNFINISHED) | given_up) or 0,
        "gate_refusals": one(func.max(Project.refusals)) or 0,
        "pending_observations": one(func.count(), any_project, Observation.state == State.PENDING),
        "damaged_photos": one(func.count(), any_project, Observation.damaged, ~Observation.erased),
        "unsent_events": one(func.count(), *unsent) if has_webhook else 0,
        "restore_risks": sum(
            len(last_backup.warnings(session, project, now)) for project in session.scalars(select(Project)).all()
        ),
    }
