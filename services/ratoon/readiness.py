"""Whether a project has enough verified photos for a run, and what it lacks if not."""

from collections import Counter
from collections.abc import Mapping

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from ratoon import licences
from ratoon.settings import Settings
from ratoon.tables import Observation, Project, Split, State

# A first release has to beat guessing at this significance level.
CHANCE_LEVEL = 0.01
MIN_COUNTED, MIN_HELD_OUT = 10, 3
# What a verified observation teaches: its taxon's id, or its number of leaves.
TARGET = func.coalesce(Observation.taxon_id, Observation.count)


def shortfall(train: Mapping[int, int], holdout: Mapping[int, int], settings: Settings, first: bool) -> list[str]:
    """From the photos of each taxon, or of each count, in the two splits. Empty when a run can lead to a release."""
    if settings.counts:
        return _to_count(train, holdout, first)
    min_class_photos = settings.min_class_photos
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


def _to_count(train: Mapping[int, int], holdout: Mapping[int, int], first: bool) -> list[str]:
    if (photos := sum(train.values())) < MIN_COUNTED or len(train) < 2:
        return [f"{MIN_COUNTED} verified training photos, not all with the same count; it has {photos}"]
    if (photos := sum(holdout.values())) < (MIN_HELD_OUT if first else 1):
        return [
            f"photos of more plants: the holdout takes a domain's fifth, has {photos} photos, and needs {MIN_HELD_OUT}"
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
    return (
        licensed(session, project)
        & (Observation.state == State.VERIFIED)
        & Observation.fit_to_train
        & ~Observation.damaged
        & (Observation.split != Split.UNUSED)
    )


def sizes(session: Session, project: Project) -> dict[str, Counter[int]]:
    """For each split, the photos of each taxon, or of each count."""
    counts: dict[str, Counter[int]] = {split: Counter() for split in Split}
    rows = session.execute(
        select(Observation.split, TARGET, func.count())
        .where(trainable(session, project))
        .group_by(Observation.split, TARGET)
    )
    for split, taxon, photos in rows:
        counts[split][taxon or 0] = photos
    return counts


def needs(session: Session, project: Project) -> list[str]:
    counts = sizes(session, project)
    return shortfall(counts[Split.TRAIN], counts[Split.HOLDOUT], project.settings, first=project.version == 0)
