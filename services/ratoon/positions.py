"""What position the public may see. Contributors, curators and admins see their records as they are."""

import math
from functools import cache

from sqlalchemy import select
from sqlalchemy.orm import Session

from ratoon import taxa
from ratoon.guards import PLAUSIBLE
from ratoon.tables import Observation, Project, Receipt, Review

# About 22 km. Every position in a cell gives its centre, so repeated exports and further photos add nothing.
CELL_DEGREES = 0.2


def sensitive_groups(session: Session, project: Project) -> set[str]:
    """The groups of which anyone, or the teacher, has ever said that a photo shows a sensitive taxon."""
    known = taxa.listed(session, project)
    sensitive = {one.id for one in known.values() if known[one.merged_into or one.id].sensitive}
    if not sensitive:
        return set()

    @cache
    def names_one(label: str | None) -> bool:
        return any(taxon.id in sensitive for taxon in taxa.meanings(session, project, label or ""))

    own = select(Observation.group_id).where(Observation.project_id == project.id)
    groups = set(session.scalars(own.join(Review).where(Review.taxon_id.in_(sensitive))))
    said = own.add_columns(Observation.taxon_id, Observation.proposed_label, Observation.suggestions)
    for group, verdict, label, suggestions in session.execute(said.execution_options(yield_per=1000)):
        if {verdict, *(int(one) for one, score in suggestions if score >= PLAUSIBLE)} & sensitive or names_one(label):
            groups.add(group)
    claims = session.execute(own.add_columns(Receipt.claim).join(Receipt).where(Receipt.claim.is_not(None)))
    return groups | {group for group, claim in claims if claim and names_one(claim["label"])}


def obscured(latitude: float, longitude: float) -> tuple[float, float]:
    def centre(degrees: float, most: float) -> float:
        return round(min((math.floor(degrees / CELL_DEGREES) + 0.5) * CELL_DEGREES, most - CELL_DEGREES / 2), 1)

    return centre(latitude, 90), centre(longitude, 180)
