"""Finds releases, and copies them."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Select, select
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


def with_same_weights(project: Project, version: int) -> Select[int]:
    """A query for the versions that have this version's weights, itself included."""
    own = Release.project_id == project.id
    weights = select(Release.weights_version).where(own, Release.version == version).correlate(None)
    return select(Release.version).where(own, Release.weights_version == weights.scalar_subquery())


def share_weights(session: Session, project: Project, version: int, other: int) -> bool:
    return version == other or other in session.scalars(with_same_weights(project, version)).all()


def latest_description(session: Session, project: Project, version: int) -> Release:
    """The newest release that has this version's weights."""
    return find(session, project, max(session.scalars(with_same_weights(project, version)), default=version))


def still_reverted(releases: Sequence[Release]) -> list[Release]:
    """Of a project's releases in order, the last of each model that was rolled back and has not been reinstated."""
    latest = {release.job_id: release for release in releases}
    return [release for release in latest.values() if release.reverted]


def warnings(release: Release) -> set[tuple[int, int]]:
    """The warnings that its file is known to give, each as the ids of a class and of a toxic taxon."""
    return {(taxon_id, toxic_id) for taxon_id, toxic_id in release.warnings or []}


def add_copy(session: Session, project: Project, release: Release, now: datetime, **changes: object) -> Release:
    """Adds a release under the next version that is like this one, but for `changes`, and is not reverted."""
    project.last_version += 1
    columns = {column.key: getattr(release, column.key) for column in Release.__table__.columns if column.key != "id"}
    own = {
        "version": project.last_version,
        "weights_version": project.last_version,
        "created_at": now,
        "reverted": None,
    }
    session.add(copy := Release(**columns | own | changes))
    session.flush()
    return copy


def is_published(session: Session, project: Project, kind: type[Release | Patch], sha256: str) -> bool:
    """False for a candidate that was refused, and for the other objects beside the artifacts."""
    query = select(kind.id).where(kind.project_id == project.id, kind.sha256 == sha256)
    return session.scalar(query.limit(1)) is not None
