"""Makes an observation of a photo, for uploads and imports alike."""

import uuid
from dataclasses import dataclass
from datetime import datetime

from ratoon.fingerprints import fingerprint
from ratoon.stores import Stores
from ratoon.submission import Submission, is_in_future
from ratoon.tables import Contributor, Observation, Project, State
from ratoon.text import fold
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


def examine(stores: Stores, photo: bytes, digest: str) -> StoredPhoto:
    image = (parts := media.unpack(photo))[media.IMAGE]
    print_ = fingerprint(image)
    media.check_alignment(parts)
    return StoredPhoto(digest, print_, *place_and_time(image), media.hashes(parts) if len(parts) > 1 else None)


def store_photo(stores: Stores, project: str, photo: bytes, digest: str) -> StoredPhoto:
    """Keeps the photo's own bytes, once it has been seen to decode."""
    examined = examine(stores, photo, digest)
    stores.photos(project).put(photo, digest)
    return examined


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
        damaged=False,
    )
