"""A run: update, export, gate, and publish what passed.

Everything that a run makes is an immutable object. Nothing takes effect until the last transaction, which
checks the lease and the incumbent, and commits the verdict, the release and the strategy's state together.
"""

import time
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from sqlalchemy.orm import Session

from ratoon import events, jobs, projects, publishing, verdicts
from ratoon.jobs import Claim
from ratoon.stores import Stores
from ratoon.tables import Project
from ratoon_trainer.candidate import Candidate
from ratoon_trainer.pool import Pool, Progress
from ratoon_trainer.proposal import Proposal
from ratoon_trainer.runs import card, doubts, provenance, snapshot
from ratoon_trainer.runs.assessment import ASSESSMENTS
from ratoon_trainer.runs.snapshot import Snapshot
from ratoon_trainer.strategies import strategy_for
from ratoon_trainer.strategies.refit import refit
from ratoon_trainer.tasks import TASKS
from ratoon_trainer.verdict import Decision

HANDOVER_RETRIES = 2


@dataclass(frozen=True)
class Attempt:
    verdict: Decision
    # The release's row, should the gate or an admin let it out.
    draft: dict[str, Any]
    proposal: Proposal | None
    suspects: list[int]


def run(stores: Stores, claim: Claim, progress: Progress) -> dict[str, Any]:
    started = time.monotonic()
    with stores.database.read() as session:
        data = snapshot.take(session, claim.job_id)
    attempt = None if data.obstacles else _attempt(data, data.pool(stores, progress))

    now = stores.clock()
    with stores.database.write() as session:
        project = projects.find(session, data.project, lock=True)
        job = jobs.held(session, claim)
        result: dict[str, Any] = {
            "released": False,
            "reasons": data.obstacles,
            "gate": None,
            "strategy": data.settings.strategy,
        }
        if attempt:
            verdict = attempt.verdict
            if verdict.passed:
                result |= publishing.publish(stores, session, project, job, attempt.draft)
            else:
                job.draft = attempt.draft
                events.record(
                    session, project, "gate_refused", now, run=job.id, held=verdict.held, reasons=verdict.reasons
                )
            result |= {"reasons": verdict.reasons, "gate": asdict(verdict)}
            result |= {"revision": data.revision, **_follow_up(session, project, data, attempt, now)}
        return jobs.finish(job, {**result, "version": project.version, "seconds": time.monotonic() - started}, now)


def _attempt(data: Snapshot, pool: Pool) -> Attempt:
    task, previous, proposal = TASKS[data.settings.task], data.previous(pool.shelf), None
    if adapted := data.job.request.get("parts"):
        # A deep run made this encoder; the refit takes in whatever was verified meanwhile.
        candidate = refit(Candidate(pool.shelf, adapted), pool, task, data.settings)
    else:
        strategy = strategy_for(data.settings)
        candidate = strategy.update(previous, pool, task)
        proposal = strategy.propose(previous, pool, task, data.last_deep)
    artifact = task.artifact(candidate, [data.taxa[taxon] for taxon in data.classes], pool, data.taxa)
    assessed = ASSESSMENTS[data.settings.task](data, candidate, artifact, pool)
    verdict = assessed.verdict
    draft = {
        "parent": verdict.incumbent_version or 0,
        "sha256": pool.shelf.put(artifact),
        "size": len(artifact),
        **assessed.scores,
        # None stands for the release itself.
        "best_version": None if assessed.is_best else verdict.best_version,
        "revision": data.revision,
        "classes": data.classes,
        "parts": dict(candidate.parts),
        "provenance": pool.shelf.put(provenance.of_run(data, candidate)),
        "card": pool.shelf.put(card.of_release(data, artifact, assessed.performance, asdict(candidate.spec))),
    }
    suspects = assessed.suspects() if _blames_labels(data, verdict) else []
    return Attempt(verdict, draft, proposal, suspects)


def _blames_labels(data: Snapshot, verdict: Decision) -> bool:
    """Whether new labels could be why it failed, and not its settings, size or backbone, or a better adopted model."""
    is_new_backbone = "parts" in data.job.request and data.settings.strategy != "deep"
    if "settings" in data.job.request or is_new_backbone or not data.incumbent:
        return False
    failed = {check.name for check in verdict.checks if check.outcome == "failed"}
    return bool(failed - {"size"}) if data.incumbent.parts else "labels" in failed


def _another_chance(data: Snapshot, attempt: Attempt) -> dict[str, Any] | None:
    """A deep run's encoder may have been refused for labels that are now mended, and is too dear to drop at once."""
    request = data.unreleased
    if request is None or "settings" in request or request["parts"]["encoder"] == attempt.draft["parts"]["encoder"]:
        return None
    retries = request.get("retries", 0)
    return request | {"retries": retries + 1} if retries < HANDOVER_RETRIES and not attempt.proposal else None


def _follow_up(session: Session, project: Project, data: Snapshot, attempt: Attempt, now: datetime) -> dict[str, Any]:
    sent_back, deep = 0, None
    if _blames_labels(data, attempt.verdict):
        project.refusals += 1
        if doubts.is_time(project.refusals, attempt.verdict):
            doubt = f"the gate kept refusing candidates trained on labels given since version {project.version}"
            sent_back = verdicts.send_back(session, project, attempt.suspects, doubt, unless_since=data.revision)
        if sent_back:
            jobs.queue_run(session, project, now, "doubt")
    elif attempt.verdict.passed and (again := _another_chance(data, attempt)):
        jobs.queue(session, project, "run", now, "deep", **again)
    elif attempt.proposal:
        last = jobs.latest(session, project, "deep")
        if last is None or last.state not in jobs.UNFINISHED:
            own = {"settings": data.job.request["settings"]} if "settings" in data.job.request else {}
            job = jobs.queue(session, project, "deep", now, "auto", proposal=asdict(attempt.proposal), **own)
            deep = {"run": job.id, "reason": attempt.proposal.reason}
    return {"sent_back": sent_back, "deep": deep}
