"""Publishes a candidate on an admin's word."""

from typing import Any

from ratoon import jobs, publishing
from ratoon.jobs import Claim
from ratoon.stores import Stores
from ratoon.tables import Job, Project
from ratoon_trainer.pool import Progress


def run(stores: Stores, claim: Claim, progress: Progress) -> dict[str, Any]:
    now = stores.clock()
    with stores.database.read() as session:
        request = session.get_one(Job, claim.job_id).request
        judged = session.get_one(Job, request["run"])
    assert judged.draft and judged.result
    with stores.database.write() as session:
        project = session.get_one(Project, judged.project_id, with_for_update={"key_share": True})
        job = jobs.held(session, claim)
        # It becomes the bar, or the gate would refuse its successors for the reason that was just set aside.
        result = publishing.publish(stores, session, project, job, judged.draft | {"best_version": None})
        reason = f"{request['by']} overrode run {judged.id}: {request['reason']}"
        result |= {"reasons": [reason], "gate": judged.result["gate"]}
        return jobs.finish(job, result, now)
