"""A project's verified data at one instant, as plain values, so that a run needs no open transaction."""

import math
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from sqlalchemy import Select, case, select
from sqlalchemy.orm import Session

from ratoon import jobs, readiness, releases, taxa
from ratoon.contributors import CREATOR
from ratoon.jobs import Claim
from ratoon.objects import Shelf, sha256
from ratoon.settings import Settings
from ratoon.stores import Stores
from ratoon.tables import Contributor, Job, JobState, Observation, Project, Release, Split
from ratoon.taxa import Class
from ratoon_trainer.candidate import Candidate
from ratoon_trainer.pool import Checkpoints, Photos, Pool, Progress, Sample
from ratoon_trainer.proposal import Proposal
from ratoon_trainer.runs import lineage
from ratoon_trainer.runs.share import FanOut

# Training ends this far into the time budget; the rest is for export, embedding and the gate.
TRAINING_SHARE = 0.85


class Row(NamedTuple):
    id: int
    public_id: str
    photo: str
    # Its taxon's id, or its count.
    target: int
    split: str
    revision: int
    increment: int
    # Unset for what the operator imported, verified or not.
    contributor: int | None
    confirmed: bool
    creator: str | None
    licence: str | None
    # Only for counts.
    domain: str | None = None
    media: Mapping[str, str] = {}


@dataclass(frozen=True)
class Snapshot:
    job: Job
    project: str
    settings: Settings
    revision: int
    rows: list[Row]
    taxa: dict[int, Class]
    # The taxon behind each output. Earlier outputs never move.
    classes: list[int]
    incumbent: Release | None
    best: Release | None
    # How many models had been released by the time of the best one. Versions do not count them, as they can jump.
    best_picked_from: int
    # The incumbent, and the earlier releases that the gate looks back to.
    references: list[Release]
    last_deep: Proposal | None
    # The request that handed over the last deep run's encoder, if the gate did not let that out.
    unreleased: dict[str, Any] | None
    # The parts of each model that was rolled back, and has not been reinstated.
    reverted: list[dict[str, str]]
    # Why there is no point in training, if there is none.
    obstacles: list[str]

    def is_fresh(self, row: Row) -> bool:
        return self.incumbent is None or row.revision > self.incumbent.revision

    def was_reverted(self, candidate: Candidate) -> bool:
        """Whether it has the weights of a release that was rolled back, whatever names and warnings that had."""
        return any(
            all(parts.get(name) == candidate.parts[name] for name in ("encoder", "head")) for parts in self.reverted
        )

    def in_split(self, split: Split) -> list[Row]:
        return [row for row in self.rows if row.split == split]

    def previous(self, shelf: Shelf) -> Candidate | None:
        """Of an adopted incumbent there is only its file, so runs then build on the last deep run."""
        parts = (self.incumbent and self.incumbent.parts) or (self.unreleased and self.unreleased["parts"])
        return Candidate(shelf, parts) if parts and not self.settings.from_scratch else None

    def pool(self, stores: Stores, progress: Progress) -> Pool:
        photos = Photos.on(stores.photos(self.project), stores.config.threads, progress)
        minutes = self.settings.time_budget_minutes or math.inf
        return Pool(
            self._samples(Split.TRAIN),
            self._samples(Split.CALIBRATION),
            len(self.classes) or 1,
            replace(photos, fan_out=FanOut(stores, self.project, Claim(self.job.id, self.job.attempts))),
            stores.models(self.project),
            deadline=time.monotonic() + TRAINING_SHARE * 60 * minutes,
            checkpoints=Checkpoints(stores.objects, self._checkpoint_key(stores), stores.config.checkpoint_seconds),
        )

    def _checkpoint_key(self, stores: Stores) -> str:
        """A deep run may go on though photos have come since. Any other has to learn them while they are new."""
        previous = self.previous(stores.models(self.project))
        weights = previous and previous.parts["weights"]
        data = self.job.request.get("revision", f"run {self.job.id}") if self.job.kind == "deep" else self.revision
        start = sha256(f"{weights} {data} {self.settings.model_dump_json()}".encode())
        return f"{checkpoints_of(stores, self.project, self.job.kind)}/{start}"

    def _samples(self, split: Split) -> list[Sample]:
        index = {taxon: position for position, taxon in enumerate(self.classes)}
        new = index.keys() - set(self.incumbent.classes if self.incumbent else [])
        started_by, counts = self.job.request.get("increment"), self.settings.counts
        return [
            Sample(
                row.photo,
                row.target if counts else index[row.target],
                field=row.contributor is not None,
                fresh=self.is_fresh(row) or row.target in new,
                latest=started_by in (None, row.increment) or row.target in new,
                domain=(row.domain or "") if counts else None,
                modalities=tuple(role for role in row.media if role in self.settings.modalities),
            )
            for row in self.in_split(split)
            if counts or row.target in index
        ]


def checkpoints_of(stores: Stores, project: str, kind: str) -> str:
    return f"{stores.scratch(project)}/checkpoints-{kind}"


def take(session: Session, job_id: int) -> Snapshot:
    job = session.get_one(Job, job_id)
    project = session.get_one(Project, job.project_id)
    settings = project.settings.changed(job.request.get("settings", {}))
    query: Select[*tuple[Any, ...]] = select(
        *(Observation.id, Observation.public_id, Observation.sha256, readiness.TARGET, Observation.split),
        *(Observation.revision, Observation.increment, case((~Contributor.is_backlog, Contributor.id))),
        *(Observation.confirmed, CREATOR, Observation.licence),
        *((Observation.domain, Observation.media) if settings.counts else ()),
    )
    verified = query.outerjoin(Contributor).where(readiness.trainable(session, project))
    rows = [Row(*row) for row in session.execute(verified.order_by(Observation.id))]
    train, holdout = (Counter(row.target for row in rows if row.split == s) for s in (Split.TRAIN, Split.HOLDOUT))

    incumbent = releases.find(session, project) if project.version else None
    ready = sorted(
        taxon for taxon, photos in train.items() if photos >= settings.min_class_photos and not settings.counts
    )
    needs = readiness.shortfall(train, holdout, settings, first=incumbent is None)
    obstacles = [f"the project needs {need}" for need in needs]
    if job.trigger in ("increment", "import", "doubt", "merge") and _already_tried(session, project, job.kind):
        obstacles.append("an earlier run already had all these observations")
    released = releases.listed(session, project)
    best = releases.find(session, project, incumbent.best_version) if incumbent else None
    handed = jobs.last_handover(session, project)
    last_deep = jobs.latest(session, project, "deep")
    marked = last_deep and (last_deep.result or {}).get("proposal", last_deep.request.get("proposal"))
    return Snapshot(
        job=job,
        project=project.name,
        settings=settings,
        revision=project.revision,
        rows=rows,
        taxa=taxa.listed(session, project),
        classes=list(dict.fromkeys([*(incumbent.classes if incumbent else []), *ready])),
        incumbent=incumbent,
        best=incumbent if incumbent and best and best.weights_version == incumbent.weights_version else best,
        best_picked_from=max(
            1, len({release.job_id for release in released if best and release.version <= best.version})
        ),
        references=lineage.references(session, project),
        last_deep=Proposal(**marked) if marked else None,
        unreleased=handed.request if handed and handed.result and not handed.result["released"] else None,
        reverted=[release.parts for release in releases.still_reverted(released)],
        obstacles=obstacles,
    )


def _already_tried(session: Session, project: Project, kind: str) -> bool:
    """A trial with other settings does not count."""
    done = select(Job).where(Job.project_id == project.id, Job.kind == kind, Job.state == JobState.DONE)
    return any(
        job.result and job.result.get("revision") == project.revision and "settings" not in job.request
        for job in session.scalars(done.order_by(Job.finished_at.desc()).limit(10))
    )
