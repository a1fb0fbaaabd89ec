"""The taxa that one opinion is not enough for: toxic ones, their look-alikes, and pairs that are often confused."""

from collections.abc import Collection

from sqlalchemy import select
from sqlalchemy.orm import Session, aliased

from ratoon import taxa
from ratoon.tables import LookAlike, Observation, Project, Taxon

# A suggestion this likely raises the suspicion.
PLAUSIBLE = 0.05


def dangerous(session: Session, project: Project, among: Collection[int] | None = None) -> set[int]:
    toxic = aliased(Taxon)
    resembles = select(LookAlike).join(toxic, toxic.id == LookAlike.other_id)
    resembles = resembles.where(LookAlike.taxon_id == Taxon.id, LookAlike.listed, toxic.toxicity == "toxic")
    query = select(Taxon.id).where(Taxon.project_id == project.id, (Taxon.toxicity == "toxic") | resembles.exists())
    return set(session.scalars(query if among is None else query.where(Taxon.id.in_(among))))


def confused(session: Session, project: Project, among: Collection[int] | None = None) -> set[int]:
    query = select(LookAlike.taxon_id).where(LookAlike.project_id == project.id, ~LookAlike.listed)
    return set(session.scalars(query if among is None else query.where(LookAlike.taxon_id.in_(among))))


def guarded(session: Session, project: Project, among: Collection[int] | None = None) -> set[int]:
    return dangerous(session, project, among) | confused(session, project, among)


def suspected(session: Session, observation: Observation) -> set[int]:
    """The taxa that its contributor, the teacher or its verdict say that it could be."""
    ids = {int(taxon) for taxon, score in observation.suggestions if score >= PLAUSIBLE}
    ids |= {taxon for taxon in (observation.taxon_id,) if taxon}
    found = {taxa.current(session, taxon).id for taxon in ids}
    project = session.get_one(Project, observation.project_id)
    return found | {taxon.id for taxon in taxa.meanings(session, project, observation.proposed_label or "")}
