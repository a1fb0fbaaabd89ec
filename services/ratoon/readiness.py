"""Whether a project has enough verified photos for a run, and what it lacks if not."""

from collections import Counter
from collections.abc import Mapping

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from ratoon import licences
from ratoon.tables import Observation, Project, Split, State

# A first release has to beat guessing at this significance level.
CHANCE_LEVEL = 0.01


def shortfall(train: Mapping[int, int], holdout: Mapping[int, int], min_class_photos: int, first: bool) -> list[str]:
    """From each taxon's number of photos in the two splits. Empty when a run can lead to a release."""
    ready = [taxon for taxon, photos in train.items() if photos >= min_class_photos]
    if len(ready) < 2:
        return [f"2 classes with at least {min_class_photos} verified training photos each; {len(ready)} have that"]
    photos = sum(holdout.values())
    # Even a perfect score has to be unlikely for a model that always names the commonest class.
    if not photos or (first and (max(holdout.values()) / photos) ** photos > CHANCE_LEVEL):
        return [
            f"more verified photos, spread over the classes: the holdout has {photos}, too few to tell"
            " a model from guessing"
        ]
    return []


def licensed(session: Session, project: Project) -> ColumnElement[bool]:
    """The project's observations, but for those under a licence that it excludes."""
    own = Observation.project_id == project.id
    if not (excluded := project.settings.excluded_licences):
        return own
    licence = func.coalesce(Observation.licence, licences.UNSTATED)
    used = session.scalars(select(licence).where(own).distinct())
    return own & licence.not_in([one for one in used if licences.is_excluded(one, excluded)])


def trainable(session: Session, project: Project) -> ColumnElement[bool]:
    """The observations that runs learn from and are scored on."""
    return licensed(session, project) & (Observation.state == State.VERIFIED) & Observation.fit_to_train


def sizes(session: Session, project: Project) -> dict[str, Counter[int]]:
    """For each split, the photos of each taxon."""
    counts: dict[str, Counter[int]] = {split: Counter() for split in Split}
    rows = session.execute(
        select(Observation.split, Observation.taxon_id, func.count())
        .where(trainable(session, project))
        .group_by(Observation.split, Observation.taxon_id)
    )
    for split, taxon, photos in rows:
        counts[split][taxon or 0] = photos
    return counts


def needs(session: Session, project: Project) -> list[str]:
    counts, least = sizes(session, project), project.settings.min_class_photos
    return shortfall(counts[Split.TRAIN], counts[Split.HOLDOUT], least, first=project.version == 0)
