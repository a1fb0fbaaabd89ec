"""A deep run. It has a lane of its own and publishes nothing: it hands its encoder to an ordinary run."""

import time
from dataclasses import asdict
from typing import Any

from ratoon import jobs, projects
from ratoon.jobs import Claim
from ratoon.stores import Stores
from ratoon_trainer import team
from ratoon_trainer.classifying.distillation import confirms
from ratoon_trainer.pool import Progress
from ratoon_trainer.proposal import Proposal
from ratoon_trainer.runs import snapshot
from ratoon_trainer.runs.snapshot import Snapshot
from ratoon_trainer.strategies.deep import Deep
from ratoon_trainer.tasks import TASKS


def run(stores: Stores, claim: Claim, progress: Progress) -> dict[str, Any]:
    started = time.monotonic()
    with stores.database.read() as session:
        data = snapshot.take(session, claim.job_id)
    result: dict[str, Any] = {"released": False, "reasons": data.obstacles, "gate": None, "strategy": "deep"}
    candidate = None
    if not data.obstacles:
        pool, deep = data.pool(stores, progress), Deep(data.settings)
        proposal = Proposal("it was asked for", len(pool.train), pool.kinds())
        if (asked := data.job.request.get("proposal")) and asked["recent"]:
            proposal = Proposal(**asked)
        goes_ahead, reason = confirms(Proposal(**asked) if asked else proposal, pool, data.settings)
        if goes_ahead:
            team.of_leader(data)
            candidate = deep.update(data.previous(pool.shelf), pool, TASKS[data.settings.task])
        result |= {"reasons": [reason], "revision": data.revision, "proposal": asdict(proposal)}

    now = stores.clock()
    with stores.database.write() as session:
        project = projects.find(session, data.project, lock=True)
        job = jobs.held(session, claim)
        if candidate:
            own = {"settings": job.request["settings"]} if "settings" in job.request else {}
            result["next"] = jobs.queue(session, project, "run", now, "deep", parts=dict(candidate.parts), **own).id
        return jobs.finish(job, {**result, "version": project.version, "seconds": time.monotonic() - started}, now)


def assist(stores: Stores, data: Snapshot) -> None:
    """What the other processes of a team do."""
    pool = data.pool(stores, lambda *_: None)
    Deep(data.settings).adapt(data.previous(pool.shelf), pool, TASKS[data.settings.task])
