"""Finding and publishing releases."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from ratoon import manifest
from ratoon.errors import Conflict, NotFound
from ratoon.tables import Job, Project, Release


def find(session: Session, project: Project, version: int | None = None) -> Release:
    """That version, or the current one."""
    if project.version == 0:
        raise NotFound(f"the project {project.name!r} has no model yet; `ratoon status` says what it needs")
    version = project.version if version is None else version
    release = session.scalar(select(Release).where(Release.project_id == project.id, Release.version == version))
    if release is None:
        raise NotFound(f"there is no version {version}; the latest is {project.version}")
    return release


def listed(session: Session, project: Project) -> list[Release]:
    return list(session.scalars(select(Release).where(Release.project_id == project.id).order_by(Release.version)))


def has_artifact(session: Session, project: Project, sha256: str) -> bool:
    """False for a candidate that was refused, and for the other objects beside the artifacts."""
    query = select(Release.id).where(Release.project_id == project.id, Release.sha256 == sha256)
    return session.scalar(query.limit(1)) is not None


def publish(session: Session, project: Project, job: Job, draft: Mapping[str, Any], now: datetime) -> None:
    """Compare and swap, under the project's lock: the release has to follow the one it was gated against."""
    release = Release(**draft, project_id=project.id, job_id=job.id, created_at=now)
    if release.version != project.version + 1:
        raise Conflict(f"version {project.version} was released after this candidate was judged")
    session.add(release)
    project.version = release.version
    project.manifest = manifest.render(project.name, release)
    project.refusals = 0
