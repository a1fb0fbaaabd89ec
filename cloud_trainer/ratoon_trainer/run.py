"""One run: train, export, gate, and publish what passed.

Everything that a run makes is an immutable object. Nothing takes effect until the last transaction, which
checks the lease and the incumbent, and commits the verdict, the release and the strategy's state together.
"""

import gzip
import json
import time
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from typing import Any

import numpy as np

from ratoon import jobs, projects, releases, reviews
from ratoon.jobs import Claim
from ratoon.objects import Shelf
from ratoon.stores import Stores
from ratoon.tables import Job, Release, Split
from ratoon_trainer import export, gate, snapshot
from ratoon_trainer.candidate import Candidate
from ratoon_trainer.gate import Verdict
from ratoon_trainer.pool import Photos, Pool, Progress
from ratoon_trainer.scoring import rankings
from ratoon_trainer.snapshot import Snapshot
from ratoon_trainer.strategies import strategy_for
from ratoon_trainer.task import TASKS

REFUSALS_BEFORE_DOUBT = 2
PACKAGES = ("ratoon", "torch", "timm", "litert-torch", "ai-edge-quantizer", "ai-edge-litert", "numpy", "pillow")


@dataclass
class Outcome:
    verdict: Verdict | None = None
    release: Release | None = None
    suspects: list[int] = field(default_factory=list)


def run(stores: Stores, claim: Claim, progress: Progress) -> dict[str, Any]:
    started = time.monotonic()
    with stores.database.read() as session:
        data = snapshot.take(session, session.get_one(Job, claim.job_id))
    photos = Photos(stores.photos(data.project).get, stores.config.threads, progress)
    outcome = Outcome() if data.obstacles else _attempt(data, photos, stores.models(data.project))
    return _commit(stores, claim, data, outcome, time.monotonic() - started)


def _attempt(data: Snapshot, photos: Photos, shelf: Shelf) -> Outcome:
    pool = Pool(data.samples(Split.TRAIN), data.samples(Split.CALIBRATION), len(data.classes), photos, shelf)
    previous = Candidate(shelf, data.incumbent.parts) if data.incumbent else None
    candidate = strategy_for(data.settings).update(previous, pool, TASKS[data.settings.task])
    artifact = export.artifact(candidate, data.settings.task, data.classes)
    verdict = gate.judge(_evidence(data, artifact, photos, shelf), data.settings)
    if not verdict.passed:
        return Outcome(verdict, suspects=_suspects(data, photos, shelf))
    number = (verdict.incumbent_version or 0) + 1
    release = Release(
        version=number,
        sha256=shelf.put(artifact),
        size=len(artifact),
        top1=verdict.top1,
        best_version=number if verdict.top1 >= (verdict.best_top1 or 0) else verdict.best_version,
        revision=data.revision,
        classes=list(data.classes),
        parts=dict(candidate.parts),
        provenance=shelf.put(_provenance(data, candidate)),
    )
    return Outcome(verdict, release)


def _evidence(data: Snapshot, artifact: bytes, photos: Photos, shelf: Shelf) -> gate.Evidence:
    holdout = data.in_split(Split.HOLDOUT)
    rivals = {release.version: release.sha256 for release in (data.incumbent, data.best) if release}
    files = [artifact, *(shelf.get(digest) for digest in rivals.values())]
    truth = np.array([row.taxon for row in holdout])
    # Outputs only append, so the candidate's classes also name those of every earlier release.
    answers = np.array(list(data.classes))[rankings(files, photos, [row.photo for row in holdout])[..., 0]]
    ours, *theirs = answers == truth
    established = np.array([not data.is_fresh(row) for row in holdout])
    return gate.Evidence(truth, established, ours, dict(zip(rivals, theirs, strict=True)))


def _suspects(data: Snapshot, photos: Photos, shelf: Shelf) -> list[int]:
    """Observations verified since the incumbent's release, under a label that it knows and does not give them.

    Holdout photos of that period all go too: keeping only those that it gets right would rig later gates for it.
    """
    if data.incumbent is None:
        return []
    classes, known = data.incumbent.classes, set(data.incumbent.classes)
    recent = [row for row in data.rows if data.is_fresh(row) and row.taxon in known]
    learnt = [row for row in recent if row.split != Split.HOLDOUT]
    (ranked,) = rankings([shelf.get(data.incumbent.sha256)], photos, [row.photo for row in learnt])
    disputed = [row.id for row, best in zip(learnt, ranked[:, 0], strict=True) if classes[best] != row.taxon]
    return disputed and disputed + [row.id for row in recent if row.split == Split.HOLDOUT]


def _provenance(data: Snapshot, candidate: Candidate) -> bytes:
    record = {
        "settings": data.settings.model_dump(),
        "network": asdict(candidate.spec),
        "code": {package: version(package) for package in PACKAGES},
        "parent": data.incumbent.version if data.incumbent else None,
        "classes": [{"id": taxon, "name": name} for taxon, name in data.classes.items()],
        "observations": [
            {"id": row.public_id, "taxon": row.taxon, "split": row.split, "new": data.is_fresh(row)}
            for row in data.rows
        ],
    }
    return gzip.compress(json.dumps(record).encode(), compresslevel=1, mtime=0)


def _commit(stores: Stores, claim: Claim, data: Snapshot, outcome: Outcome, seconds: float) -> dict[str, Any]:
    now = stores.clock()
    with stores.database.write() as session:
        project = projects.find(session, data.project, lock=True)
        job = jobs.held(session, claim)
        sent_back = 0
        if release := outcome.release:
            release.project_id, release.job_id, release.created_at = project.id, job.id, now
            releases.publish(session, project, release)
        elif outcome.verdict:
            project.refusals += 1
            if project.refusals >= REFUSALS_BEFORE_DOUBT:
                doubt = f"the gate kept refusing candidates trained on labels given since version {project.version}"
                sent_back = reviews.send_back(session, project, outcome.suspects, data.revision, doubt)
            if sent_back:
                jobs.queue_run(session, project, now, trigger="doubt")
        result = {
            "released": release is not None,
            "version": project.version,
            "reasons": outcome.verdict.reasons if outcome.verdict else data.obstacles,
            "gate": asdict(outcome.verdict) if outcome.verdict else None,
            "strategy": data.settings.strategy,
            "revision": data.revision,
            "sent_back": sent_back,
            "seconds": round(seconds, 1),
        }
        jobs.finish(job, result, now)
    return result
