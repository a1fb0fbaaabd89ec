"""Assigns each new observation to a group, and each group, once, to a split.

Photos of one plant, and near-duplicates, share a group, so that no model is scored on what it trained on.

Only the operator's verified import can move a photo that has ever been verified. An upload that links groups which
have to stay apart is itself left unused, whatever its verdict, so no review can move or taint the holdout either.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from sqlalchemy import ColumnElement, insert, select, update
from sqlalchemy.orm import Session

from ratoon import fingerprints
from ratoon.batching import chunks
from ratoon.settings import Settings
from ratoon.tables import FingerprintBand, Observation, Project, Split, SplitCounter

GOLDEN_RATIO = (5**0.5 - 1) / 2
# Chosen so that a label's first four groups train under the default shares.
START = 0.68

# What observations of one group share: a band of their fingerprints, or a name for the group and whose name it is.
Key = int | tuple[int | None, str]

# An observation gets its first revision when it is first verified.
_WAS_VERIFIED = Observation.revision.is_not(None)
_IS_USED = Observation.split != Split.UNUSED


@dataclass(slots=True)
class _Neighbour:
    public_id: str
    group_id: str
    split: str
    fingerprint: bytes | None
    was_verified: bool


@dataclass(frozen=True)
class Group:
    """A group that an upload is related to."""

    split: str
    # Whether any of its photos has ever been verified, and so may have been trained or scored on.
    was_verified: bool
    # Whether all its photos are from the upload's contributor.
    is_own: bool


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


def split_of_link(groups: Collection[Group]) -> str:
    """The split of an upload that links these groups. Only its contributor's own unverified ones may follow it."""
    fixed = {group.split for group in groups if group.was_verified or not group.is_own}
    if len(fixed) > 1:
        return Split.UNUSED
    split = _common(fixed or {group.split for group in groups})
    # Verified groups are not merged, and one of them may yet move to train without the other.
    if split != Split.TRAIN and sum(group.was_verified for group in groups) > 1:
        return Split.UNUSED
    return split


def place(session: Session, project: Project, arrivals: Sequence[Observation]) -> None:
    """Adds them to the session, each with its group and, unless it brings one, its split.

    The caller holds the project's lock. An import places many at once, so the queries are for all of them.
    """
    bands = {new.public_id: fingerprints.bands(new.fingerprint) if new.fingerprint else [] for new in arrivals}
    neighbours = _neighbours(session, project, arrivals, {band for own in bands.values() for band in own})
    linker = _Linker(session, project, neighbours)
    settings = project.settings
    labels = {new.public_id: (new.domain if settings.counts else new.proposed_key) or "" for new in arrivals}
    counters = _counters(session, project, set(labels.values()))
    for new in arrivals:
        # The name comes first, so that a photo stays with its own plant where it cannot join every group.
        keys: list[Key] = [*filter(None, [_named(new, settings)]), *bands[new.public_id]]
        related = [
            other
            for key in keys
            for other in neighbours[key]
            if other.split != Split.UNUSED and (isinstance(key, tuple) or _look_alike(new, other))
        ]
        if new.split == Split.UNUSED:
            new.group_id = related[0].group_id if related else new.public_id
        elif _was_verified(new):
            if not any(other.was_verified for other in related):
                _start_group(new, counters[labels[new.public_id]], settings)
                related.append(_as_neighbour(new))
            new.group_id, new.split = linker.link_verified(related)
        elif related:
            new.group_id, new.split = linker.link_unverified(related, new.contributor_id)
        else:
            _start_group(new, counters[labels[new.public_id]], settings)
        session.add(new)
        for key in keys:
            neighbours[key].append(_as_neighbour(new))
    session.flush()
    rows = [{"band": band, "observation_id": new.id} for new in arrivals for band in bands[new.public_id]]
    if rows:
        session.execute(insert(FingerprintBand).values(project_id=project.id), rows)


def name_group(session: Session, project: Project, observation: Observation, name: str) -> None:
    """Joins an imported photo, which was placed before its plant was known, to that plant's other photos."""
    session.flush()
    with session.no_autoflush:
        observation.group_name = name
        neighbours = _neighbours(session, project, [observation], set())
    if observation.split == Split.UNUSED:
        return
    related = [*chain.from_iterable(neighbours.values()), _as_neighbour(observation)]
    linker = _Linker(session, project, neighbours)
    if _was_verified(observation):
        linker.link_verified(related)
    else:
        observation.group_id, observation.split = linker.link_unverified(related, observation.contributor_id)


def with_related_groups(session: Session, project: Project, group_ids: set[str]) -> set[str]:
    """These groups, and all that a name or a near-duplicate ties to them, however many steps away."""
    in_project = Observation.project_id == project.id
    found, unvisited = set(group_ids), set(group_ids)
    while unvisited:
        related = set[str]()
        for chunk in chunks(unvisited, 200):
            members = session.scalars(select(Observation).where(in_project, Observation.group_id.in_(chunk)))
            for photos in chunks(members.all(), 200):
                related |= _groups_related_to(session, project, photos)
        unvisited = related - found
        found |= related
    return found


def _groups_related_to(session: Session, project: Project, photos: Sequence[Observation]) -> set[str]:
    bands = {photo.id: fingerprints.bands(photo.fingerprint) if photo.fingerprint else [] for photo in photos}
    neighbours = _neighbours(session, project, photos, set(chain.from_iterable(bands.values())), every=True)
    related = set[str]()
    for photo in photos:
        alike = (other for band in bands[photo.id] for other in neighbours[band] if _look_alike(photo, other))
        namesakes = neighbours[name] if (name := _named(photo, project.settings)) else []
        related.update(other.group_id for other in (*alike, *namesakes))
    return related


class _Linker:
    """Merges the groups that a photo links, in the database and among the neighbours that were read from it."""

    def __init__(self, session: Session, project: Project, neighbours: Mapping[Key, list[_Neighbour]]) -> None:
        self._session = session
        self._in_project = Observation.project_id == project.id
        self._neighbours = neighbours

    def link_unverified(self, related: Sequence[_Neighbour], contributor_id: int | None) -> tuple[str, str]:
        """The group and the split of an unverified photo with these relatives."""
        splits = {other.group_id: other.split for other in related}
        if len(splits) == 1:
            return related[0].group_id, related[0].split
        is_foreign = Observation.contributor_id.is_distinct_from(contributor_id)
        groups = {
            group_id: Group(split, self._has(group_id, _WAS_VERIFIED), not self._has(group_id, is_foreign))
            for group_id, split in splits.items()
        }
        if (split := split_of_link(groups.values())) == Split.UNUSED:
            return related[0].group_id, split
        verified = [group_id for group_id, group in groups.items() if group.was_verified]
        joined = verified[0] if verified else min(groups)
        self._merge(groups.keys() - verified, joined, split)
        return joined, split

    def link_verified(self, related: Sequence[_Neighbour]) -> tuple[str, str]:
        """The same for a verified import. Its verified relatives alone decide, and the others give way."""
        deciding = {other.group_id: other.split for other in related if other.was_verified}
        joined, split = min(deciding), _common(set(deciding.values()))
        others = {other.group_id for other in related} - deciding.keys()
        unverified = {group_id for group_id in others if not self._has(group_id, _WAS_VERIFIED)}
        for other in related:
            if other.group_id in others - unverified and {other.split, split} != {Split.TRAIN}:
                self._leave_unused(other.public_id)
        if len(deciding) + len(unverified) > 1:
            self._merge(deciding.keys() | unverified, joined, split)
        return joined, split

    def _has(self, group_id: str, condition: ColumnElement[bool]) -> bool:
        members = select(Observation.id).where(self._in_project, Observation.group_id == group_id)
        return self._session.scalar(members.where(condition, _IS_USED).limit(1)) is not None

    def _merge(self, group_ids: Collection[str], joined: str, split: str) -> None:
        members = update(Observation).where(self._in_project, Observation.group_id.in_(group_ids))
        self._session.execute(members.where(_IS_USED).values(split=split))
        self._session.execute(members.values(group_id=joined))
        for other in chain.from_iterable(self._neighbours.values()):
            if other.group_id in group_ids and other.split != Split.UNUSED:
                other.group_id, other.split = joined, split

    def _leave_unused(self, public_id: str) -> None:
        self._session.execute(update(Observation).where(Observation.public_id == public_id).values(split=Split.UNUSED))
        for other in chain.from_iterable(self._neighbours.values()):
            if other.public_id == public_id:
                other.split = Split.UNUSED


def _common(splits: set[str]) -> str:
    """The split of groups that become one. A link between two splits takes them out of scoring."""
    return next(iter(splits)) if len(splits) == 1 else Split.TRAIN


def _start_group(new: Observation, counter: SplitCounter, settings: Settings) -> None:
    nth = counter.imported if _was_verified(new) else counter.groups
    new.group_id, new.split = new.public_id, new.split or split_for(nth, settings)
    counter.groups += 1
    if _was_verified(new):
        counter.imported += 1


def _was_verified(observation: Observation) -> bool:
    return observation.revision is not None


def _as_neighbour(photo: Observation) -> _Neighbour:
    return _Neighbour(photo.public_id, photo.group_id, photo.split, photo.fingerprint, _was_verified(photo))


def _named(new: Observation, settings: Settings) -> tuple[int | None, str] | None:
    """A counted plant has one id for all who photograph it. Elsewhere two people's `plant 1` are two plants."""
    return (None if settings.counts else new.contributor_id, new.group_name) if new.group_name else None


def _look_alike(new: Observation, other: _Neighbour) -> bool:
    return bool(new.fingerprint and other.fingerprint and fingerprints.are_near(new.fingerprint, other.fingerprint))


def _neighbours(
    session: Session, project: Project, arrivals: Sequence[Observation], bands: set[int], *, every: bool = False
) -> defaultdict[Key, list[_Neighbour]]:
    """The photos that share a band or a name with these. Without `every`, only those that bear on their splits."""
    found: defaultdict[Key, list[_Neighbour]] = defaultdict(list)
    others = select(
        Observation.public_id, Observation.group_id, Observation.split, Observation.fingerprint, _WAS_VERIFIED
    )
    if not every:
        others = others.where(_IS_USED)
    alike = (
        others.add_columns(FingerprintBand.band).join(FingerprintBand).where(FingerprintBand.project_id == project.id)
    )
    for *row, band in session.execute(alike.where(FingerprintBand.band.in_(bands))):
        found[band].append(_Neighbour(*row))
    settings = project.settings
    # A name's photos share a split, so any one of them tells an upload enough. An import may have to move each.
    most = None if every or any(_was_verified(new) for new in arrivals) else 1
    for contributor, name in {key for new in arrivals if (key := _named(new, settings))}:
        named = others.where(Observation.project_id == project.id, Observation.group_name == name)
        rows = session.execute((named if settings.counts else named.filter_by(contributor_id=contributor)).limit(most))
        found[contributor, name] = [_Neighbour(*row) for row in rows]
    return found


def _counters(session: Session, project: Project, labels: set[str]) -> dict[str, SplitCounter]:
    query = select(SplitCounter).where(SplitCounter.project_id == project.id, SplitCounter.label.in_(labels))
    found = {counter.label: counter for counter in session.scalars(query)}
    new = {
        label: SplitCounter(project_id=project.id, label=label, groups=0, imported=0) for label in labels - found.keys()
    }
    session.add_all(new.values())
    return found | new
