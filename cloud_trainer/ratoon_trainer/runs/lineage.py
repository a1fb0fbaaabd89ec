"""The earlier releases that a gate looks back to, so that it also sees harm that arrives over several runs."""

from collections.abc import Sequence
from typing import TypeVar

from sqlalchemy import select
from sqlalchemy.orm import Session

from ratoon import releases
from ratoon.tables import Job, Project, Release

T = TypeVar("T")

# How many releases back the gate looks. The incumbent is one back.
STEPS_BACK = (1, 5, 25)


def references(session: Session, project: Project) -> list[Release]:
    """The incumbent, and up to two of the releases that led to it, newest first.

    An override sets aside what came before it, or the gate would refuse its successors for the same reason.
    """
    if not project.version:
        return []
    incumbent = releases.find(session, project)
    live = [release for release in releases.listed(session, project) if not release.reverted]
    overrides = set(session.scalars(select(Job.id).where(Job.project_id == project.id, Job.kind == "override")))
    start = max((release.revision for release in live if release.job_id in overrides), default=0)
    # Releases of one revision learnt from the same labels, so the newest stands for them all.
    earlier = {release.revision: release for release in live if start <= release.revision < incumbent.revision}
    return spaced([*(earlier[revision] for revision in sorted(earlier)), incumbent])


def spaced(oldest_first: Sequence[T]) -> list[T]:
    """The entries that are `STEPS_BACK` from the end, newest first. The oldest stands in where there are too few."""
    if not oldest_first:
        return []
    return [oldest_first[-steps] for steps in sorted({min(steps, len(oldest_first)) for steps in STEPS_BACK})]
