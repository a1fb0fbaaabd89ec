"""The taxa that one opinion is not enough for: toxic ones, their look-alikes, and pairs that are often confused."""

from collections.abc import Collection, Iterable, Sequence

from sqlalchemy import ColumnElement, String, cast, select
from sqlalchemy.orm import Session, aliased

from ratoon import database, taxa
from ratoon.tables import LookAlike, Observation, Project, Taxon

# A suggestion this likely raises the suspicion.
PLAUSIBLE = 0.05
# For up to this many taxa, the database is quicker than Python at passing over rows that mention none.
FEW = 100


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
    project = session.get_one(Project, observation.project_id)
    meant = _could_mean(session, project, [observation.proposed_label])
    judged = _judged(observation.taxon_id, observation.suggestions)
    return {taxa.current(session, taxon_id).id for taxon_id in judged}.union(*meant.values())


def suspects(session: Session, project: Project, among: set[int], *which: ColumnElement[bool]) -> dict[int, str]:
    """Of these observations, the id and the group of each that is suspected of being one of these taxa."""
    own = (Observation.project_id == project.id, *which)
    ids = among | set(session.scalars(select(Taxon.id).where(Taxon.merged_into.in_(among))))
    labels = pointing_at(
        session, project, among, session.scalars(select(Observation.proposed_label).where(*own).distinct())
    )
    columns = (Observation.proposed_label, Observation.taxon_id, Observation.suggestions)
    query = select(Observation.id, Observation.group_id, *columns).where(*own)
    if len(ids) <= FEW:
        suggested = cast(Observation.suggestions, String).regexp_match(rf"\[({'|'.join(map(str, ids))})[.,]")
        proposed = database.among(session, Observation.proposed_label, labels)
        query = query.where(proposed | Observation.taxon_id.in_(ids) | suggested)
    rows = session.execute(query.execution_options(yield_per=5000))
    return {id: group for id, group, label, verdict, said in rows if label in labels or ids & _judged(verdict, said)}


def pointing_at(session: Session, project: Project, among: set[int], labels: Iterable[str | None]) -> set[str]:
    """Those of the labels that could mean one of these taxa."""
    return {label for label, meant in _could_mean(session, project, labels).items() if meant & among}


def _could_mean(session: Session, project: Project, labels: Iterable[str | None]) -> dict[str, set[int]]:
    """The ids of the taxa that each label names. One that names none counts as any that it nearly names, or is in."""
    meant = {}
    for label, named in taxa.meanings_of(session, project, filter(None, labels)).items():
        if named:
            meant[label] = {taxon.id for taxon in named}
        else:
            known = taxa.catalogue(session, project)
            meant[label] = known.every_name.similar(label) | known.every_name.same(label)
            meant[label] |= known.every_name.misspelt(label) | known.scientific.wider(label)
    return meant


def _judged(verdict: int | None, suggestions: Sequence[list[float]]) -> set[int]:
    return {id for id in (verdict, *(int(taxon) for taxon, score in suggestions if score >= PLAUSIBLE)) if id}
