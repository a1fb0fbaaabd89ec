"""An admin's decision to release a candidate that the gate held or refused. The job that does it is the record."""

from datetime import datetime

from pydantic import BaseModel
from sqlalchemy.orm import Session

from ratoon import jobs, releases
from ratoon.errors import Conflict, Invalid, checked
from ratoon.tables import Job, Project
from ratoon.text import Name


class Override(BaseModel):
    reason: Name


def request(session: Session, project: Project, run_id: int, reason: str, by: str, now: datetime) -> Job:
    if not (reason := checked(Override, {"reason": reason}).reason):
        raise Invalid("an override needs a reason, for the record")
    run = jobs.find(session, project, run_id)
    if run.draft is None:
        raise Conflict(f"run {run_id} has no candidate that the gate held or refused")
    if not releases.share_weights(session, project, run.draft["parent"], project.version):
        raise Conflict(f"the incumbent has changed since run {run_id}; train again for a new verdict")
    return jobs.queue(session, project, "override", now, "manual", run=run_id, reason=reason, by=by)
