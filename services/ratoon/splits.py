"""Assigns each new observation to a group, and each group, once, to a split.

Photos of one plant, and near-duplicates, share a group, so that no model is scored on what it trained on.
"""

from sqlalchemy import insert, select, update
from sqlalchemy.orm import Session

from ratoon import fingerprints
from ratoon.settings import Settings
from ratoon.tables import FingerprintBand, Observation, Project, Split, SplitCounter
from ratoon.text import fold

GOLDEN_RATIO = (5**0.5 - 1) / 2
# Chosen so that a label's first four groups train under the default shares.
START = 0.68


def split_for(nth: int, settings: Settings) -> Split:
    """The split of a label's n-th group.

    The golden-ratio sequence gives even a small class its share, which chance does not, and has no period
    that an upload order could fall in with.
    """
    position = (START + nth * GOLDEN_RATIO) % 1
    if position < settings.holdout_share:
        return Split.HOLDOUT
    if position < settings.holdout_share + settings.calibration_share:
        return Split.CALIBRATION
    return Split.TRAIN


def place(session: Session, project: Project, new: Observation) -> None:
    """Adds `new` to the session with its group and split. The caller holds the project's lock."""
    bands = fingerprints.bands(new.fingerprint) if new.fingerprint else []
    related = _related_groups(session, new, bands)
    if related:
        splits = set(related.values())
        new.group_id = min(related)
        # A photo that links two splits takes the whole group out of scoring.
        new.split = splits.pop() if len(splits) == 1 else Split.TRAIN
    else:
        new.group_id = new.public_id
        new.split = split_for(_count_group(session, project, new.proposed_label), project.settings)
    if len(related) > 1:
        session.execute(
            update(Observation)
            .where(Observation.project_id == project.id, Observation.group_id.in_(related))
            .values(group_id=new.group_id, split=new.split)
        )
    session.add(new)
    session.flush()
    if bands:
        rows = [{"project_id": project.id, "band": band, "observation_id": new.id} for band in bands]
        session.execute(insert(FingerprintBand), rows)


def _related_groups(session: Session, new: Observation, bands: list[int]) -> dict[str, str]:
    """The split of each group that `new` belongs with."""
    others = select(Observation.group_id, Observation.split, Observation.fingerprint)
    related = {}
    if new.fingerprint:
        alike = others.join(FingerprintBand).where(
            FingerprintBand.project_id == new.project_id, FingerprintBand.band.in_(bands)
        )
        for group, split, other in session.execute(alike):
            if other and fingerprints.are_near(new.fingerprint, other):
                related[group] = split
    if new.group_name:
        named = others.where(
            Observation.project_id == new.project_id,
            Observation.contributor_id == new.contributor_id,
            Observation.group_name == new.group_name,
        )
        related |= {group: split for group, split, _ in session.execute(named.limit(1))}
    return related


def _count_group(session: Session, project: Project, label: str | None) -> int:
    key = fold(label or "")
    counter = session.get(SplitCounter, (project.id, key)) or SplitCounter(project_id=project.id, label=key, groups=0)
    session.add(counter)
    counter.groups += 1
    return counter.groups - 1
