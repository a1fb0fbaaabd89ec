"""The daily clean-up."""

from typing import Any

from sqlalchemy import select

from ratoon import jobs
from ratoon.jobs import Claim
from ratoon.stores import Stores
from ratoon.tables import Job, JobState, Observation, Project
from ratoon.upkeep import purging
from ratoon.upkeep.cleanup import clean
from ratoon_trainer import embeddings
from ratoon_trainer.pool import Progress


def run(stores: Stores, claim: Claim, progress: Progress) -> dict[str, Any]:
    with stores.database.read() as session:
        project = session.get_one(Project, session.get_one(Job, claim.job_id).project_id)
        # An erasure that is asked for after this waits for the job to end.
        erased = set(
            session.scalars(select(Observation.sha256).where(Observation.project_id == project.id, Observation.erased))
        )
        done = select(Job.result).where(Job.project_id == project.id, Job.kind == "cleanup", Job.state == JobState.DONE)
        # How many photos had been erased when a clean-up last purged the database's files.
        purged = (session.scalar(done.order_by(Job.id.desc()).limit(1)) or {}).get("purged", 0)
    if len(erased) != purged and purging.purge(stores.database, purging.DAILY):
        purged = len(erased)
    freed = clean(stores, project.name, progress)
    embeddings.merge(stores.models(project.name), erased)
    with stores.database.write() as session:
        return jobs.finish(jobs.held(session, claim), {"freed": freed, "purged": purged}, stores.clock())
