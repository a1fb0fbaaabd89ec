"""Keeps track of which teacher a project's scores come from, so that neither they nor the proof outlive it."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import update
from sqlalchemy.orm import Session

from ratoon.errors import Invalid
from ratoon.objects import sha256
from ratoon.settings import Settings
from ratoon.tables import Observation, Project, Scorer, State


@dataclass(frozen=True)
class Identity:
    """A teacher as a worker finds it. The digest covers the bytes of the weights file, and not its path."""

    name: str
    weights: str | None
    size: int
    digest: str | None

    def is_named_by(self, settings: Settings) -> bool:
        return (self.name, self.weights, self.size) == (
            settings.teacher,
            settings.teacher_weights,
            settings.teacher_size,
        )


def identify(settings: Settings) -> Identity:
    """Reads the weights file, if the settings name one, so only a worker can call this."""
    weights_hash = ""
    if path := settings.teacher_weights:
        if not Path(path).is_file():
            raise Invalid(f"teacher_weights is {path}, and the worker has no such file")
        with Path(path).open("rb") as file:
            weights_hash = hashlib.file_digest(file, "sha256").hexdigest()
    digest = sha256(f"{settings.teacher} {settings.teacher_size} {weights_hash}".encode())
    return Identity(settings.teacher, path, settings.teacher_size, digest)


def is_current(session: Session, project: Project) -> bool:
    """Whether the project's settings still name the teacher that made its scores."""
    known = session.get(Scorer, project.id)
    return known is not None and Identity(known.name, known.weights, known.size, None).is_named_by(project.settings)


def adopt(session: Session, project: Project, teacher: Identity) -> None:
    """Makes this the project's teacher. If it is another, old scores stop counting, and what waits is scored again.

    The caller holds the project's lock.
    """
    known = session.get(Scorer, project.id)
    # With no digest stored yet, the settings are all that there is to compare.
    is_same = known is not None and (known.digest == teacher.digest if known.digest else is_current(session, project))
    if not is_same:
        scored = update(Observation).where(Observation.project_id == project.id, Observation.scorer.is_not(None))
        session.execute(scored.where(Observation.state == State.PENDING).values(scored_with=None))
        session.execute(scored.values(scorer=None))
    session.merge(Scorer(project_id=project.id, **vars(teacher)))
