"""The taxa that one opinion is not enough for: toxic ones, their look-alikes, and pairs that are often confused."""

from collections.abc import Callable, Collection, Sequence
from functools import cache

from sqlalchemy import ColumnElement, select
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
    suspect = suspicion(session, session.get_one(Project, observation.project_id))
    return suspect(observation.proposed_label, observation.taxon_id, observation.suggestions)


def suspects(session: Session, project: Project, among: set[int], *which: ColumnElement[bool]) -> dict[int, str]:
    """Of these observations, the id and the group of each that could be one of these taxa. It reads them all."""
    columns = (Observation.proposed_label, Observation.taxon_id, Observation.suggestions)
    query = select(Observation.id, Observation.group_id, *columns).where(Observation.project_id == project.id, *which)
    suspect, rows = suspicion(session, project), session.execute(query.execution_options(yield_per=5000))
    return {id: group for id, group, *said in rows if suspect(*said) & among}


def suspicion(session: Session, project: Project) -> Callable[..., set[int]]:
    """From a label, a verdict and suggestions to the taxa that they point at. It looks each name and id up once."""
    current = cache(lambda taxon: taxa.current(session, taxon).id)
    meant = cache(lambda label: {taxon.id for taxon in taxa.meanings(session, project, label)})

    def suspect(label: str | None, verdict: int | None = None, suggestions: Sequence[list[float]] = ()) -> set[int]:
        ids = [verdict, *(int(taxon) for taxon, score in suggestions if score >= PLAUSIBLE)]
        return {current(taxon) for taxon in ids if taxon} | meant(label or "")

    return suspect
