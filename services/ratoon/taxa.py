"""A project's classes. Names that differ only in case, spacing or composition are one taxon."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from ratoon.tables import Project, Taxon
from ratoon.text import fold


def resolve(session: Session, project: Project, label: str) -> Taxon:
    """The taxon of this name, added if it is new. Only curators and imports get here, under the project's lock."""
    taxon = session.scalar(select(Taxon).where(Taxon.project_id == project.id, Taxon.folded == fold(label)))
    if taxon is None:
        taxon = Taxon(project_id=project.id, name=label, folded=fold(label))
        session.add(taxon)
        session.flush()
    return taxon


def names(session: Session, project: Project) -> dict[int, str]:
    rows = session.execute(select(Taxon.id, Taxon.name).where(Taxon.project_id == project.id))
    return {taxon: name for taxon, name in rows}  # noqa: C416
