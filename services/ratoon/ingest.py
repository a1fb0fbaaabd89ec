"""Takes observations in.

The object is durable before its row commits, and both before the caller is answered. A repeat, known by its
key or by its bytes, stores nothing new.
"""

import uuid
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from ratoon import projects, splits
from ratoon.errors import Conflict
from ratoon.fingerprints import fingerprint
from ratoon.objects import sha256
from ratoon.stores import Stores
from ratoon.submission import Submission
from ratoon.tables import Observation, Project, Receipt, State
from ratoon.tokens import Caller
from ratoon_edge.photo import check_size


@dataclass(frozen=True)
class StoredPhoto:
    sha256: str
    fingerprint: bytes | None


def upload(stores: Stores, caller: Caller, photo: bytes, submission: Submission) -> tuple[Receipt, bool]:
    """The contributor's receipt, and whether the observation is new."""
    check_size(len(photo))
    digest = sha256(photo)
    key = f"id:{submission.id}" if submission.id else f"sha256:{digest}"
    with stores.database.read() as session:
        if receipt := _receipt(session, caller, key, digest):
            return receipt, False
    submission.check_time(stores.clock())
    stored = store_photo(stores, caller.project.name, photo)

    with stores.database.write() as session:
        project = projects.find(session, caller.project.name, lock=True)
        if receipt := _receipt(session, caller, key, digest):
            return receipt, False
        earlier = with_content(session, project, digest)
        observation = earlier or add(session, project, stored, submission, caller.token.id, stores.clock())
        public_id, claim = observation.public_id, None
        if observation.contributor_id != caller.token.id:
            # Somebody else sent these bytes first; their record, its id included, stays theirs.
            public_id = str(uuid.uuid5(uuid.UUID(public_id), str(caller.token.id)))
            claim = submission.model_dump(mode="json", include=set(Submission.model_fields) - {"id"})
        receipt = Receipt(
            contributor_id=caller.token.id, key=key, observation=observation, public_id=public_id, claim=claim
        )
        session.add(receipt)
        return receipt, earlier is None


def store_photo(stores: Stores, project: str, photo: bytes) -> StoredPhoto:
    """Keeps the photo's own bytes, once it has been seen to decode."""
    with stores.decoding:
        print_ = fingerprint(photo)
    return StoredPhoto(stores.photos(project).put(photo), print_)


def with_content(session: Session, project: Project, digest: str) -> Observation | None:
    return session.scalar(select(Observation).where(Observation.project_id == project.id, Observation.sha256 == digest))


def add(
    session: Session,
    project: Project,
    photo: StoredPhoto,
    submission: Submission,
    contributor_id: int | None,
    now: datetime,
) -> Observation:
    """A new pending observation. The caller holds the project's lock."""
    observation = Observation(
        project_id=project.id,
        public_id=str(uuid.uuid4()),
        sha256=photo.sha256,
        media={"image": photo.sha256},
        fingerprint=photo.fingerprint,
        contributor_id=contributor_id,
        received_at=now,
        captured_at=submission.captured_at.isoformat() if submission.captured_at else None,
        latitude=submission.latitude,
        longitude=submission.longitude,
        proposed_label=submission.label or None,
        label_source=submission.label_source or None,
        domain=submission.domain or None,
        group_name=submission.group or None,
        state=State.PENDING,
        taxon=None,
    )
    splits.place(session, project, observation)
    return observation


def _receipt(session: Session, caller: Caller, key: str, digest: str) -> Receipt | None:
    receipt = session.get(Receipt, (caller.token.id, key))
    if receipt and receipt.observation.sha256 != digest:
        raise Conflict(f"the id {key.removeprefix('id:')!r} was used for another photo; make a new id for each")
    return receipt
