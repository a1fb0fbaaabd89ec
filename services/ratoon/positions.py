"""What position the public may see. Contributors, curators and admins see their records as they are."""

import math

from sqlalchemy import select
from sqlalchemy.orm import Session

from ratoon import guards, splits, taxa
from ratoon.tables import Observation, Project, Receipt, Review

# About 22 km. Every position in a cell gives its centre, so repeated exports and further photos add nothing.
CELL_DEGREES = 0.2


def sensitive_groups(session: Session, project: Project) -> set[str]:
    """The groups of which anyone, or the teacher, has ever said that a photo shows a sensitive taxon.

    Groups of the same plant come with them, though they were kept apart for the sake of their splits.
    """
    known = taxa.listed(session, project)
    sensitive = {one.id for one in known.values() if known[one.merged_into or one.id].sensitive}
    if not sensitive:
        return set()
    own = select(Observation.group_id).where(Observation.project_id == project.id)
    reviewed = session.scalars(own.join(Review).where(Review.taxon_id.in_(sensitive))).all()
    claims = session.execute(own.add_columns(Receipt.claim).join(Receipt).where(Receipt.claim.is_not(None))).all()
    labels = guards.pointing_at(session, project, sensitive, (claim["label"] for _, claim in claims if claim))
    claimed = (group for group, claim in claims if claim and claim["label"] in labels)
    groups = {*reviewed, *claimed, *guards.suspects(session, project, sensitive).values()}
    return splits.with_related_groups(session, project, groups)


def obscured(latitude: float, longitude: float) -> tuple[float, float]:
    def centre(degrees: float, most: float) -> float:
        return round(min((math.floor(degrees / CELL_DEGREES) + 0.5) * CELL_DEGREES, most - CELL_DEGREES / 2), 1)

    return centre(latitude, 90), centre(longitude, 180)
