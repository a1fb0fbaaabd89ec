"""Finding releases."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from ratoon.errors import NotFound
from ratoon.tables import Patch, Project, Release


def find(session: Session, project: Project, version: int | None = None) -> Release:
    """That version, or the current one."""
    if project.version == 0:
        raise NotFound(f"the project {project.name!r} has no model yet; `ratoon status` says what it needs")
    version = project.version if version is None else version
    release = session.scalar(select(Release).where(Release.project_id == project.id, Release.version == version))
    if release is None:
        raise NotFound(f"there is no version {version}; the latest is {project.last_version}")
    return release


def listed(session: Session, project: Project) -> list[Release]:
    return list(session.scalars(select(Release).where(Release.project_id == project.id).order_by(Release.version)))


def is_published(session: Session, project: Project, kind: type[Release | Patch], sha256: str) -> bool:
    """False for a candidate that was refused, and for the other objects beside the artifacts."""
    query = select(kind.id).where(kind.project_id == project.id, kind.sha256 == sha256)
    return session.scalar(query.limit(1)) is not None
