"""The objects that a project's rows refer to. A backup copies them, a check reads them, and clean-up spares them."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from ratoon import jobs, releases
from ratoon.errors import NotFound
from ratoon.objects import Shelf, sha256
from ratoon.tables import Job, Observation, Patch, Project

FILES = {"sha256": "artifact", "provenance": "provenance", "card": "card", "file": "adopted file"}


class Need(NamedTuple):
    digest: str
    # What it is, for a person.
    name: str
    is_damaged: bool = False


def photos(session: Session, project: Project) -> Iterator[Need]:
    query = select(Observation.sha256, Observation.public_id, Observation.damaged)
    query = query.where(Observation.project_id == project.id)
    for digest, public_id, is_damaged in session.execute(
        query.where(~Observation.erased, ~Observation.freed).execution_options(yield_per=5000)
    ):
        yield Need(digest, f"the photo of observation {public_id}", is_damaged)


def models(session: Session, project: Project) -> list[Need]:
    """Every release keeps its strategy's state, since training goes on from it after a rollback."""
    named = {f"version {one.version}": vars(one) for one in releases.listed(session, project)}
    handed = jobs.last_handover(session, project)
    for job in session.scalars(select(Job).where(Job.project_id == project.id, Job.kind.in_(("run", "adopt")))):
        # A candidate that an admin could still release, and an encoder that a run has yet to take up.
        if job.draft:
            named[f"run {job.id}'s candidate"] = job.draft
        if job.state in jobs.UNFINISHED or job is handed:
            named[f"run {job.id}"] = job.request
    needs = {
        digest: f"the {part} of {owner}"
        for owner, record in reversed(named.items())
        for part, digest in (
            {name: record.get(field) for field, name in FILES.items()} | record.get("parts", {})
        ).items()
        if digest
    }
    for patch in session.scalars(select(Patch).where(Patch.project_id == project.id)):
        needs[patch.sha256] = f"the patch from version {patch.from_version} to {patch.to_version}"
    return [Need(*need) for need in needs.items()]


def intact(shelf: Shelf, digest: str) -> bytes | None:
    """None if it is missing, or its bytes are not those of its name."""
    try:
        content = shelf.get(digest)
    except NotFound:
        return None
    return content if sha256(content) == digest else None
