"""A project's classes. Names that differ only in case, spacing or composition are one taxon."""

from dataclasses import dataclass
from typing import Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from ratoon.errors import NotFound
from ratoon.tables import Project, Taxon
from ratoon.text import fold

# What nobody has assessed is unknown, and never harmless.
Toxicity = Literal["toxic", "harmless", "unknown"]


@dataclass(frozen=True)
class Class:
    """A taxon as an artifact and the API describe it."""

    id: int
    name: str
    toxicity: str = "unknown"


def resolve(session: Session, project: Project, label: str) -> Taxon:
    """The taxon of this name, added if it is new. Only curators and operators get here, under the project's lock."""
    taxon = _named(session, project, label)
    if taxon is None:
        taxon = Taxon(project_id=project.id, name=label, folded=fold(label), toxicity="unknown")
        session.add(taxon)
        session.flush()
    return taxon


def listed(session: Session, project: Project) -> dict[int, Class]:
    found = session.scalars(select(Taxon).where(Taxon.project_id == project.id).order_by(Taxon.id))
    return {taxon.id: describe(taxon) for taxon in found}


def describe(taxon: Taxon) -> Class:
    return Class(taxon.id, taxon.name, taxon.toxicity)


def assess(session: Session, project: Project, label: str, toxicity: Toxicity) -> Class:
    if (taxon := _named(session, project, label)) is None:
        raise NotFound(f"the project has no taxon {label!r}; `ratoon taxon list` shows them")
    taxon.toxicity = toxicity
    return describe(taxon)


def _named(session: Session, project: Project, label: str) -> Taxon | None:
    return session.scalar(select(Taxon).where(Taxon.project_id == project.id, Taxon.folded == fold(label)))
