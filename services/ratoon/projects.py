"""Creating, finding and changing projects."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from ratoon import increments, jobs, manifest
from ratoon.errors import Conflict, Invalid, NotFound
from ratoon.settings import Settings
from ratoon.tables import Observation, Project

# A name is part of URLs and of object keys, on file systems that may ignore case.
NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,62}")


def create(session: Session, name: str, changes: Mapping[str, object], now: datetime) -> Project:
    if not NAME.fullmatch(name):
        raise Invalid(f"the project name {name!r} must be up to 63 lower-case letters, digits, - and _")
    project = Project(
        name=name,
        stored_settings=_stored(Settings(), changes),
        created_at=now,
        recorded_since=now,
        sequence=0,
        rotations=[],
    )
    project.manifest = manifest.render(project, {}, [], now)
    session.add(project)
    try:
        session.flush()
    except IntegrityError as error:
        raise Conflict(f"the project {name!r} exists already") from error
    return project


def find(session: Session, name: str, *, lock: bool = False) -> Project:
    query = select(Project).where(Project.name == name)
    # key_share makes this FOR NO KEY UPDATE, which does not wait for rows that merely refer to the project.
    project = session.scalar(query.with_for_update(key_share=True) if lock else query)
    if project is None:
        raise NotFound(f"there is no project {name!r}; `ratoon project list` shows those that exist")
    return project


def names(session: Session) -> list[str]:
    return list(session.scalars(select(Project.name).order_by(Project.name)))


def change(session: Session, name: str, changes: Mapping[str, object], now: datetime) -> Project:
    project = find(session, name, lock=True)
    before = project.settings
    project.stored_settings = _stored(before, changes)
    if project.settings.task != before.task and (project.version or _has_observations(session, project)):
        raise Conflict(f"the task of a project that holds observations or a model stays {before.task}; create another")
    if project.settings.excluded_licences != before.excluded_licences and project.version:
        project.revision += 1
        jobs.queue_run(session, project, now, "licences")
    increments.advance(session, project, now)
    return project


def _stored(before: Settings, changes: Mapping[str, object]) -> dict[str, Any]:
    if (settings := before.changed(changes)).from_scratch:
        raise Invalid("from_scratch is for one run, as in `ratoon train NAME from_scratch=true`")
    return settings.model_dump()


def _has_observations(session: Session, project: Project) -> bool:
    return session.scalar(select(Observation.id).where(Observation.project_id == project.id).limit(1)) is not None


def describe(project: Project) -> dict[str, object]:
    return {"name": project.name, **project.settings.model_dump()}
