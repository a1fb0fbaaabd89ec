"""A project's classes. Names that differ only in case, spacing or composition are one taxon."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from ratoon.errors import NotFound
from ratoon.tables import Project, Taxon
from ratoon.text import Name, fold

# What nobody has assessed is unknown, and never harmless.
Toxicity = Literal["toxic", "harmless", "unknown"]
Locale = Annotated[str, Field(pattern=r"^[a-z]{2,3}(-[A-Za-z0-9]{2,8}){0,3}$")]


@dataclass(frozen=True)
class Class:
    """A taxon as an artifact and the API describe it."""

    id: int
    name: str
    toxicity: str = "unknown"
    names: Mapping[str, str] = field(default_factory=dict)


class Changes(BaseModel):
    model_config = ConfigDict(extra="forbid")

    toxicity: Toxicity | None = None
    names: dict[Locale, Name] = Field({}, description="Display names by locale; an empty one is removed")


def resolve(session: Session, project: Project, label: str) -> Taxon:
    """The taxon of this name, added if it is new. Only curators and operators get here, under the project's lock."""
    taxon = _named(session, project, label)
    if taxon is None:
        taxon = Taxon(project_id=project.id, name=label, folded=fold(label), toxicity="unknown", names={})
        session.add(taxon)
        session.flush()
    return taxon


def listed(session: Session, project: Project) -> dict[int, Class]:
    found = session.scalars(select(Taxon).where(Taxon.project_id == project.id).order_by(Taxon.id))
    return {taxon.id: describe(taxon) for taxon in found}


def describe(taxon: Taxon) -> Class:
    return Class(taxon.id, taxon.name, taxon.toxicity, taxon.names)


def change(session: Session, project: Project, label: str, changes: Changes) -> Class:
    if (taxon := _named(session, project, label)) is None:
        raise NotFound(f"the project has no taxon {label!r}; `ratoon taxon list` shows them")
    taxon.toxicity = changes.toxicity or taxon.toxicity
    taxon.names = {locale: name for locale, name in (taxon.names | changes.names).items() if name}
    return describe(taxon)


def _named(session: Session, project: Project, label: str) -> Taxon | None:
    return session.scalar(select(Taxon).where(Taxon.project_id == project.id, Taxon.folded == fold(label)))
