"""Observations and their reviews."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import (
    ForeignKey,
    Index,
    UniqueConstraint,
    false,
    text,
)
from sqlalchemy.orm import Mapped, mapped_column, relationship

from ratoon.tables.base import Base, OfProject
from ratoon.tables.taxa import Taxon

_DOUBTED = text("doubt IS NOT NULL")


class State(StrEnum):
    PENDING = "pending"
    VERIFIED = "verified"
    REJECTED = "rejected"
    WITHDRAWN = "withdrawn"


class Split(StrEnum):
    TRAIN = "train"
    CALIBRATION = "calibration"
    HOLDOUT = "holdout"
    # Neither learnt from nor scored on, because it resembles photos that have to stay apart.
    UNUSED = "unused"


class Observation(OfProject, Base):
    __tablename__ = "observations"
    __table_args__ = (
        UniqueConstraint("project_id", "sha256"),
        Index(None, "project_id", "state", "rank", "id"),
        Index(None, "project_id", "state", "proposed_key", "rank", "id"),
        Index(None, "project_id", "scored_with", "contributor_id"),
        Index(None, "project_id", "drawn", "id"),
        Index(None, "project_id", "flagged", "id"),
        Index(None, "project_id", "verified_by"),
        # Partial, so that a query for the many that are not so does not take these for its index.
        Index("ix_damaged", "project_id", "id", sqlite_where=text("damaged = 1"), postgresql_where=text("damaged")),
        Index("ix_doubted", "project_id", "state", sqlite_where=_DOUBTED, postgresql_where=_DOUBTED),
        Index(None, "taxon_id", "state"),
        Index(None, "project_id", "group_id"),
        Index(None, "project_id", "url_hash"),
        Index(None, "project_id", "group_name", "contributor_id"),
        Index(None, "contributor_id", "id"),
    )

    public_id: Mapped[str] = mapped_column(unique=True)
    # The hash of the stored object, which holds every picture; and that of each picture, by role.
    sha256: Mapped[str]
    media: Mapped[dict[str, str]]
    fingerprint: Mapped[bytes | None]
    # Unset for the operator's verified imports.
    contributor_id: Mapped[int | None] = mapped_column(ForeignKey("contributors.id"))
    licence: Mapped[str | None]
    # Of an imported photo: whom to credit, the page or data set that it is from, and the URL that it was fetched from.
    creator: Mapped[str | None]
    source: Mapped[str | None]
    url_hash: Mapped[str | None]
    received_at: Mapped[datetime]
    # ISO 8601 text, which keeps the offset as well as the instant.
    captured_at: Mapped[str | None]
    latitude: Mapped[float | None]
    longitude: Mapped[float | None]
    proposed_label: Mapped[str | None]
    proposed_key: Mapped[str | None]
    proposed_count: Mapped[int | None]
    label_source: Mapped[str | None]
    domain: Mapped[str | None]
    group_name: Mapped[str | None]
    group_id: Mapped[str]
    split: Mapped[str]
    state: Mapped[str]
    taxon_id: Mapped[int | None] = mapped_column(ForeignKey("taxa.id"))
    count: Mapped[int | None]
    # The project's revision when the verdict last changed, and the increment that the observation fell into.
    revision: Mapped[int | None]
    increment: Mapped[int | None]
    # Why it is back in the review queue.
    doubt: Mapped[str | None]
    # Verified again after a doubt, and so never doubted again.
    confirmed: Mapped[bool] = mapped_column(default=False)
    verified_by: Mapped[str | None]
    fit_to_train: Mapped[bool] = mapped_column(default=True)
    # What it adds to its contributor's record: `right`, `wrong` or `accepted`.
    credit: Mapped[str | None]
    erased: Mapped[bool] = mapped_column(default=False)
    # Its object is lost, or does not decode.
    damaged: Mapped[bool] = mapped_column(default=False)
    # When it was rejected or withdrawn, and whether its object has been deleted since, to free the space.
    discarded_at: Mapped[datetime | None]
    freed: Mapped[bool] = mapped_column(default=False, server_default=false())

    # The name of the teacher that scored it; unset again once the project has another teacher.
    scorer: Mapped[str | None]
    # How many reference photos the teacher had, and its `[taxon, probability]` pairs, best first.
    scored_with: Mapped[int | None]
    suggestions: Mapped[list[list[float]]] = mapped_column(default=list)
    suggested_id: Mapped[int | None]
    confidence: Mapped[float | None]
    novel: Mapped[bool] = mapped_column(default=False)
    # A random draw from what could be accepted automatically, so its verdict is evidence about all of that.
    drawn: Mapped[bool] = mapped_column(default=False)
    # For a draw: whether every expert who saw it upheld its label. Nothing but their undo takes an error back.
    upheld: Mapped[bool | None]
    # The project's revision at which it put its contributor back on probation, if it did.
    lapse: Mapped[int | None]
    # Verified, though the teacher strongly disagrees.
    flagged: Mapped[bool] = mapped_column(default=False)
    # Why it waits for an expert, its place in the queue, and who has been handed it.
    reason: Mapped[str]
    rank: Mapped[float]
    claimed_by: Mapped[int | None]
    claimed_until: Mapped[datetime | None]

    taxon: Mapped[Taxon | None] = relationship(lazy="joined")


class Receipt(Base):
    """Ties a device's idempotency key to an observation, and to the id that they were told."""

    __tablename__ = "receipts"
    __table_args__ = (Index(None, "public_id"), Index(None, "observation_id"))

    token_id: Mapped[int] = mapped_column(ForeignKey("tokens.id"), primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    observation_id: Mapped[int] = mapped_column(ForeignKey("observations.id"))
    public_id: Mapped[str]
    # What this contributor said of a photo that somebody else had sent first.
    claim: Mapped[dict[str, Any] | None]

    observation: Mapped[Observation] = relationship()


class FingerprintBand(Base):
    """The index that finds near-duplicates."""

    __tablename__ = "fingerprint_bands"

    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"), primary_key=True)
    band: Mapped[int] = mapped_column(primary_key=True)
    observation_id: Mapped[int] = mapped_column(ForeignKey("observations.id"), primary_key=True)


class SplitCounter(Base):
    __tablename__ = "split_counters"

    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"), primary_key=True)
    label: Mapped[str] = mapped_column(primary_key=True)
    groups: Mapped[int]
    # Those of the groups that came as verified imports. They have a sequence of their own, which no upload advances.
    imported: Mapped[int] = mapped_column(server_default="0")


class Scorer(Base):
    """The teacher that a project's scores, and so its proof, come from."""

    __tablename__ = "scorers"

    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"), primary_key=True)
    # The project's `teacher`, `teacher_weights` and `teacher_size` when the worker last looked.
    name: Mapped[str]
    weights: Mapped[str | None]
    size: Mapped[int]
    # Of the name, the size and the bytes of the weights file. Unset until a worker has read the file.
    digest: Mapped[str | None]


class Recall(Base):
    """Ties an automatically accepted observation that went back to the queue to the error that sent it there."""

    __tablename__ = "recalls"

    cause_id: Mapped[int] = mapped_column(ForeignKey("observations.id"), primary_key=True)
    observation_id: Mapped[int] = mapped_column(ForeignKey("observations.id"), primary_key=True, index=True)


class Review(Base):
    """Append-only."""

    __tablename__ = "reviews"

    id: Mapped[int] = mapped_column(primary_key=True)
    observation_id: Mapped[int] = mapped_column(ForeignKey("observations.id"), index=True)
    reviewer_id: Mapped[int] = mapped_column(ForeignKey("tokens.id"), index=True)
    decision: Mapped[str]
    taxon_id: Mapped[int | None] = mapped_column(ForeignKey("taxa.id"))
    count: Mapped[int | None]
    fit_to_train: Mapped[bool]
    created_at: Mapped[datetime]


class StandingReview(Base):
    """A review that still counts: it was not undone, and its observation was not sent back since."""

    __tablename__ = "standing_reviews"

    review_id: Mapped[int] = mapped_column(ForeignKey("reviews.id"), primary_key=True)
    observation_id: Mapped[int] = mapped_column(ForeignKey("observations.id"), index=True)
    # The observation as the review found it, for an undo. Unset for reviews that an earlier Ratoon stored.
    before: Mapped[dict[str, Any] | None]
