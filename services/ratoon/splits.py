"""Assigns each new observation to a group, and each group, once, to a split.

Photos of one plant, and near-duplicates, share a group, so that no model is scored on what it trained on.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import insert, select, update
from sqlalchemy.orm import Session

from ratoon import fingerprints
from ratoon.settings import Settings
from ratoon.tables import FingerprintBand, Observation, Project, Split, SplitCounter

GOLDEN_RATIO = (5**0.5 - 1) / 2
# Chosen so that a label's first four groups train under the default shares.
START = 0.68

# What observations of one group share: a band of their fingerprints, or a name for the group and whose name it is.
Key = int | tuple[int | None, str]


@dataclass(slots=True)
class _Neighbour:
    group_id: str
    split: str
    fingerprint: bytes | None


def split_for(nth: int, settings: Settings) -> Split:
    """The split of the n-th group of a label, or in a project that counts, of a domain.

    The golden-ratio sequence gives even a small class its share, which chance does not, and has no period
    that an upload order could fall in with.
    """
    position = (START + nth * GOLDEN_RATIO) % 1
    if position < settings.holdout_share:
        return Split.HOLDOUT
    if position < settings.holdout_share + settings.calibration_share:
        return Split.CALIBRATION
    return Split.TRAIN


def place(session: Session, project: Project, arrivals: Sequence[Observation]) -> None:
    """Adds them to the session, each with its group and, unless it brings one, its split.

    The caller holds the project's lock. An import places many at once, so the queries are for all of them.
    """
    bands = {new.public_id: fingerprints.bands(new.fingerprint) if new.fingerprint else [] for new in arrivals}
    neighbours = _neighbours(session, project, arrivals, {band for own in bands.values() for band in own})
    settings = project.settings
    labels = {new.public_id: (new.domain if settings.counts else new.proposed_key) or "" for new in arrivals}
    counters = _counters(session, project, set(labels.values()))
    for new in arrivals:
        keys: list[Key] = [*bands[new.public_id], *filter(None, [_named(new, settings)])]
        related = {
            other.group_id: other.split
            for key in keys
            for other in neighbours[key]
            if isinstance(key, tuple) or _look_alike(new, other)
        }
        if related:
            new.group_id, new.split = _joined(session, project, related)
        else:
            counter = counters[labels[new.public_id]]
            new.group_id, new.split = new.public_id, new.split or split_for(counter.groups, settings)
            counter.groups += 1
        if len(related) > 1:
            for other in (other for others in neighbours.values() for other in others if other.group_id in related):
                other.group_id, other.split = new.group_id, new.split
        session.add(new)
        for key in keys:
            neighbours[key].append(_Neighbour(new.group_id, new.split, new.fingerprint))
    session.flush()
    rows = [{"band": band, "observation_id": new.id} for new in arrivals for band in bands[new.public_id]]
    if rows:
        session.execute(insert(FingerprintBand).values(project_id=project.id), rows)


def name_group(session: Session, project: Project, observation: Observation, name: str) -> None:
    """For one that was placed before its plant was known."""
    session.flush()
    with session.no_autoflush:
        observation.group_name = name
        others = [one for found in _neighbours(session, project, [observation], set()).values() for one in found]
    _joined(session, project, {observation.group_id: observation.split} | {one.group_id: one.split for one in others})


def _joined(session: Session, project: Project, groups: Mapping[str, str]) -> tuple[str, str]:
    """Makes one group of these, which each have a split. A link between two splits takes it out of scoring."""
    group, split = min(groups), next(iter(groups.values())) if len(set(groups.values())) == 1 else Split.TRAIN
    if len(groups) > 1:
        linked = (Observation.project_id == project.id, Observation.group_id.in_(groups))
        session.execute(update(Observation).where(*linked).values(group_id=group, split=split))
    return group, split


def _named(new: Observation, settings: Settings) -> tuple[int | None, str] | None:
    """A counted plant has one id for all who photograph it. Elsewhere two people's `plant 1` are two plants."""
    return (None if settings.counts else new.contributor_id, new.group_name) if new.group_name else None


def _look_alike(new: Observation, other: _Neighbour) -> bool:
    return bool(new.fingerprint and other.fingerprint and fingerprints.are_near(new.fingerprint, other.fingerprint))


def _neighbours(
    session: Session, project: Project, arrivals: Sequence[Observation], bands: set[int]
) -> defaultdict[Key, list[_Neighbour]]:
    found: defaultdict[Key, list[_Neighbour]] = defaultdict(list)
    others = select(Observation.group_id, Observation.split, Observation.fingerprint)
    alike = (
        others.add_columns(FingerprintBand.band).join(FingerprintBand).where(FingerprintBand.project_id == project.id)
    )
    for group, split, fingerprint, band in session.execute(alike.where(FingerprintBand.band.in_(bands))):
        found[band].append(_Neighbour(group, split, fingerprint))
    settings = project.settings
    for contributor, name in {key for new in arrivals if (key := _named(new, settings))}:
        named = others.where(Observation.project_id == project.id, Observation.group_name == name)
        rows = session.execute((named if settings.counts else named.filter_by(contributor_id=contributor)).limit(1))
        found[contributor, name] = [_Neighbour(*row) for row in rows]
    return found


def _counters(session: Session, project: Project, labels: set[str]) -> dict[str, SplitCounter]:
    query = select(SplitCounter).where(SplitCounter.project_id == project.id, SplitCounter.label.in_(labels))
    found = {counter.label: counter for counter in session.scalars(query)}
    new = {label: SplitCounter(project_id=project.id, label=label, groups=0) for label in labels - found.keys()}
    session.add_all(new.values())
    return found | new
