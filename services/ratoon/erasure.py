"""Takes what is personal about a photo out of the database's rows. The `erase` job then sees to the files."""

import uuid

from sqlalchemy import ColumnElement, delete, select, update
from sqlalchemy.orm import Session

from ratoon import fingerprints
from ratoon.tables import FingerprintBand, Observation, Receipt, StandingReview

PERSONAL = ("latitude", "longitude", "captured_at", "group_name", "domain", "fingerprint", "creator", "source")
BLANK_CLAIM = {"label": None}
# Starts the key of a receipt for an upload that came with an `id`.
ID_PREFIX = "id:"


def blank_observation(session: Session, observation: Observation) -> None:
    """Leaves its hash, label and reviews, so that it cannot come back, and the day on which it arrived.

    It stays in its group, whose other photos an export has to conceal if this one showed a sensitive plant.
    """
    if observation.fingerprint:
        session.execute(
            delete(FingerprintBand).where(
                FingerprintBand.project_id == observation.project_id,
                FingerprintBand.band.in_(fingerprints.bands(observation.fingerprint)),
                FingerprintBand.observation_id == observation.id,
            )
        )
    for name in PERSONAL:
        setattr(observation, name, None)
    # A device that is online sends a photo within seconds of taking it.
    observation.received_at = observation.received_at.replace(hour=0, minute=0, second=0, microsecond=0)
    observation.rank = observation.received_at.timestamp()
    # What an undo would put back has its place in the queue, which is its time of arrival.
    session.execute(update(StandingReview).where(StandingReview.observation_id == observation.id).values(before=None))
    observation.erased = True


def blank_receipts(session: Session, *which: ColumnElement[bool]) -> int:
    """Blanks what senders said of a photo, and their upload ids, which may hold its time. Returns how many changed."""
    changed = 0
    for receipt in session.scalars(select(Receipt).where(*which)).all():
        before = (receipt.key, receipt.claim)
        if receipt.claim is not None:
            receipt.claim = BLANK_CLAIM
        if receipt.key.startswith(ID_PREFIX):
            receipt.key = f"erased:{uuid.uuid4()}"
        if before != (receipt.key, receipt.claim):
            changed += 1
    return changed
