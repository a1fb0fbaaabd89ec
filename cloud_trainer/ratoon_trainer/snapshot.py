"""A project's verified data at one instant, as plain values, so that a run needs no open transaction."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from ratoon import readiness, releases, taxa
from ratoon.settings import Settings
from ratoon.tables import Job, JobState, Observation, Project, Release, Split, State
from ratoon_trainer.pool import Sample


class Row(NamedTuple):
    id: int
    public_id: str
    photo: str
    taxon: int
    split: str
    revision: int


@dataclass(frozen=True)
class Snapshot:
    project: str
    settings: Settings
    revision: int
    rows: list[Row]
    # The id and name of the taxon behind each output. Earlier outputs never move.
    classes: dict[int, str]
    incumbent: Release | None
    best: Release | None
    # Why there is no point in training, if there is none.
    obstacles: list[str]

    def is_fresh(self, row: Row) -> bool:
        return self.incumbent is None or row.revision > self.incumbent.revision

    def in_split(self, split: Split) -> list[Row]:
        return [row for row in self.rows if row.split == split]

    def samples(self, split: Split) -> list[Sample]:
        index = {taxon: position for position, taxon in enumerate(self.classes)}
        rows = (row for row in self.in_split(split) if row.taxon in index)
        return [Sample(row.photo, index[row.taxon], self.is_fresh(row)) for row in rows]


def take(session: Session, job: Job) -> Snapshot:
    project = session.get_one(Project, job.project_id)
    settings = project.settings.changed(job.request.get("settings", {}))
    columns = (Observation.id, Observation.public_id, Observation.sha256, Observation.taxon_id)
    query = select(*columns, Observation.split, Observation.revision).order_by(Observation.id)
    verified = query.where(Observation.project_id == project.id, Observation.state == State.VERIFIED)
    rows = [Row._make(row) for row in session.execute(verified)]
    train, holdout = (Counter(row.taxon for row in rows if row.split == s) for s in (Split.TRAIN, Split.HOLDOUT))

    incumbent = releases.find(session, project) if project.version else None
    ready = sorted(taxon for taxon, photos in train.items() if photos >= settings.min_class_photos)
    names = taxa.names(session, project)
    needs = readiness.shortfall(train, holdout, settings.min_class_photos, first=incumbent is None)
    obstacles = [f"the project needs {need}" for need in needs]
    if job.request["trigger"] != "manual" and _already_tried(session, project):
        obstacles.append("an earlier run already had all these observations")
    return Snapshot(
        project=project.name,
        settings=settings,
        revision=project.revision,
        rows=rows,
        classes={taxon: names[taxon] for taxon in [*(incumbent.classes if incumbent else []), *ready]},
        incumbent=incumbent,
        best=releases.find(session, project, incumbent.best_version) if incumbent else None,
        obstacles=obstacles,
    )


def _already_tried(session: Session, project: Project) -> bool:
    done = select(Job.result).where(Job.project_id == project.id, Job.state == JobState.DONE)
    last = session.scalar(done.order_by(Job.finished_at.desc()).limit(1))
    return last is not None and last["revision"] == project.revision
