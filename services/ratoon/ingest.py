"""Takes observations in.

The object is durable before its row commits, and both before the caller is answered. A repeat, known by its
key or by its bytes, stores nothing new.
"""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from ratoon import projects, splits, taxa
from ratoon.errors import Conflict
from ratoon.fingerprints import fingerprint
from ratoon.objects import sha256
from ratoon.stores import Stores
from ratoon.submission import Submission, check_fits, is_in_future
from ratoon.tables import Contributor, Observation, Project, Receipt, State
from ratoon.text import fold
from ratoon.tokens import Caller
from ratoon_edge import media
from ratoon_edge.exif import place_and_time


@dataclass(frozen=True)
class StoredPhoto:
    sha256: str
    fingerprint: bytes | None = None
    # By the photo's own tags.
    place: tuple[float, float] | None = None
    taken_at: datetime | None = None
    # The hash of each picture, where there is more than the photo.
    media: dict[str, str] | None = None


def upload(stores: Stores, caller: Caller, parts: Mapping[str, bytes], submission: Submission) -> tuple[Receipt, bool]:
    """The contributor's receipt, and whether the observation is new. `parts` has the pictures, by role."""
    check_fits(caller.project.settings, submission.label, submission.count, parts.keys() - {media.IMAGE})
    digest = sha256(photo := media.pack(**parts))
    key = f"id:{submission.id}" if submission.id else f"sha256:{digest}"
    with stores.database.read() as session:
        if receipt := _receipt(session, caller, key, digest):
            return receipt, False
        is_known = with_content(session, caller.project, digest) is not None
    submission.check_time(stores.clock())
    # Known bytes are not stored again, which also keeps an erased photo erased.
    stored = StoredPhoto(digest) if is_known else store_photo(stores, caller.project.name, photo, digest)

    with stores.database.write() as session:
        project = projects.find(session, caller.project.name, lock=True)
        if receipt := _receipt(session, caller, key, digest):
            return receipt, False
        earlier, contributor = (
            with_content(session, project, digest),
            session.get_one(Contributor, caller.token.contributor_id),
        )
        observation = earlier
        if observation is None:
            taxon = taxa.named(session, project, submission.label) if submission.label else None
            observation = new(project, stored, submission, taxon.name if taxon else None, contributor, stores.clock())
            splits.place(session, project, [observation])
        public_id, claim = observation.public_id, None
        if observation.contributor_id != contributor.id:
            # Somebody else sent these bytes first; their record, its id included, stays theirs.
            public_id = str(uuid.uuid5(uuid.UUID(public_id), str(contributor.id)))
            claim = submission.model_dump(mode="json", include=set(Submission.model_fields) - {"id"})
        receipt = Receipt(token_id=caller.token.id, key=key, observation=observation, public_id=public_id, claim=claim)
        session.add(receipt)
        return receipt, earlier is None


def examine(stores: Stores, photo: bytes, digest: str) -> StoredPhoto:
    image = (parts := media.unpack(photo))[media.IMAGE]
    with stores.decoding:
        print_ = fingerprint(image)
        media.check_alignment(parts)
    return StoredPhoto(digest, print_, *place_and_time(image), media.hashes(parts) if len(parts) > 1 else None)


def store_photo(stores: Stores, project: str, photo: bytes, digest: str) -> StoredPhoto:
    """Keeps the photo's own bytes, once it has been seen to decode."""
    examined = examine(stores, photo, digest)
    stores.photos(project).put(photo, digest)
    return examined


def with_content(session: Session, project: Project, digest: str) -> Observation | None:
    return session.scalar(select(Observation).where(Observation.project_id == project.id, Observation.sha256 == digest))


def new(
    project: Project,
    photo: StoredPhoto,
    submission: Submission,
    taxon_name: str | None,
    contributor: Contributor | None,
    now: datetime,
) -> Observation:
    """A pending observation, for `splits.place`. `taxon_name` is what its label resolves to, if anything."""
    given = (submission.latitude, submission.longitude)
    latitude, longitude = photo.place if photo.place and submission.latitude is None else given
    taken_at = submission.captured_at or (None if is_in_future(photo.taken_at, now) else photo.taken_at)
    return Observation(
        project_id=project.id,
        public_id=str(uuid.uuid4()),
        sha256=photo.sha256,
        media=photo.media or {media.IMAGE: photo.sha256},
        fingerprint=photo.fingerprint,
        contributor_id=contributor.id if contributor else None,
        licence=contributor.licence if contributor else None,
        proposed_key=fold(taxon_name or submission.label or "") or None,
        reason="count" if project.settings.counts else "unscored",
        rank=now.timestamp(),
        received_at=now,
        captured_at=taken_at.isoformat() if taken_at else None,
        latitude=latitude,
        longitude=longitude,
        proposed_label=submission.label or None,
        proposed_count=submission.count,
        label_source=submission.label_source or None,
        domain=submission.domain or None,
        group_name=submission.group or None,
        state=State.PENDING,
        taxon=None,
        count=None,
        confirmed=False,
        flagged=False,
    )


def _receipt(session: Session, caller: Caller, key: str, digest: str) -> Receipt | None:
    receipt = session.get(Receipt, (caller.token.id, key))
    if receipt and receipt.observation.sha256 != digest:
        raise Conflict(f"the id {key.removeprefix('id:')!r} was used for another photo; make a new id for each")
    return receipt
