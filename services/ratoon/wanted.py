"""The species that most need photos."""

from dataclasses import dataclass

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from ratoon.tables import Observation, Project, State, Taxon


@dataclass(frozen=True)
class Wanted:
    id: int
    name: str
    photos: int


def most_wanted(session: Session, project: Project, limit: int) -> list[Wanted]:
    """Those with the fewest verified photos, of the ones that have any."""
    verified = (Observation.taxon_id == Taxon.id, Observation.state == State.VERIFIED)
    photos = select(func.count()).where(*verified).scalar_subquery()
    query = select(Taxon.id, Taxon.name, photos.label("photos")).where(Taxon.project_id == project.id, photos > 0)
    return [Wanted(*row) for row in session.execute(query.order_by("photos", Taxon.name).limit(limit))]
