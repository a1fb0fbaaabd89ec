"""The database's tables. Only `ratoon_migrations` creates or changes them."""

from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, ClassVar

from sqlalchemy import (
    JSON,
    BigInteger,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    MetaData,
    String,
    TypeDecorator,
    UniqueConstraint,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from ratoon.settings import Settings


class Role(StrEnum):
    ENROL = "enrol"
    DEVICE = "device"
    CURATOR = "curator"
    ADMIN = "admin"


class State(StrEnum):
    PENDING = "pending"
    VERIFIED = "verified"
    REJECTED = "rejected"
    WITHDRAWN = "withdrawn"


class Split(StrEnum):
    TRAIN = "train"
    CALIBRATION = "calibration"
    HOLDOUT = "holdout"


class JobState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Lane(StrEnum):
    RELEASE = "release"
    PATCH = "patch"
    TRIAGE = "triage"
    DEEP = "deep"


@dataclass(frozen=True)
class Rollout:
    version: int
    percent: int
    later: list[int]
    since: str
    paused: bool = False


class Instant(TypeDecorator[datetime]):
    """Kept as UTC without a zone, so that neither the database's zone nor the server's matters."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map: ClassVar = {
        datetime: Instant,
        float: Double,
        dict[str, Any]: JSON(none_as_null=True),
        dict[str, str]: JSON,
        list[int]: JSON,
        list[str]: JSON,
        list[list[float]]: JSON,
    }


class Project(Base):
    """Every change to a project's data holds this row's lock."""

    __tablename__ = "projects"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    stored_settings: Mapped[dict[str, Any]]
    created_at: Mapped[datetime]
    # Counts changes to the verified data, so that a run can tell what is new.
    revision: Mapped[int] = mapped_column(default=0)
    increments: Mapped[int] = mapped_column(default=0)
    increments_since_run: Mapped[int] = mapped_column(default=0)
    unsealed: Mapped[int] = mapped_column(default=0)
    unsealed_since: Mapped[datetime | None]
    refusals: Mapped[int] = mapped_column(default=0)
    # The incumbent: the newest release that was not rolled back. It may still be on its way to the fleet.
    version: Mapped[int] = mapped_column(default=0)
    last_version: Mapped[int] = mapped_column(default=0)
    stable_version: Mapped[int] = mapped_column(default=0)
    # What to go back to, should the stable release fail on devices.
    fallback_version: Mapped[int] = mapped_column(default=0)
    stored_rollout: Mapped[dict[str, Any] | None]

    manifest: Mapped[bytes]
    signed_manifest: Mapped[str | None]
    sequence: Mapped[int] = mapped_column(BigInteger, default=0)
    # Unset while the manifest is behind this row, until the publishing side signs another.
    expires_at: Mapped[datetime | None]
    public_key: Mapped[dict[str, Any] | None]
    rotations: Mapped[list[str]]

    @property
    def rollout(self) -> Rollout | None:
        return Rollout(**self.stored_rollout) if self.stored_rollout else None

    @property
    def settings(self) -> Settings:
        return Settings.model_validate(self.stored_settings)


class OfProject:
    id: Mapped[int] = mapped_column(primary_key=True, sort_order=-2)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"), sort_order=-1)


class Token(OfProject, Base):
    __tablename__ = "tokens"
    __table_args__ = (Index(None, "project_id", "role"),)

    role: Mapped[str]
    sha256: Mapped[str] = mapped_column(unique=True)
    note: Mapped[str]
    contributor_id: Mapped[int | None] = mapped_column(ForeignKey("contributors.id"))
    created_at: Mapped[datetime]
    revoked_at: Mapped[datetime | None]
    enrolled_by: Mapped[int | None] = mapped_column(ForeignKey("tokens.id"))
    seen_at: Mapped[datetime | None]
    running_version: Mapped[int | None]
    failed_version: Mapped[int | None]
    failure: Mapped[str | None]
    canary: Mapped[bool] = mapped_column(default=False)


class Contributor(OfProject, Base):
    __tablename__ = "contributors"

    name: Mapped[str | None]
    licence: Mapped[str | None]
    # How many of their observations have each `credit`.
    right: Mapped[int] = mapped_column(default=0)
    wrong: Mapped[int] = mapped_column(default=0)
    accepted: Mapped[int] = mapped_column(default=0)


class Account(OfProject, Base):
    """A curator who signs in to the console. They act as their token, whose secret nobody has."""

    __tablename__ = "accounts"
    __table_args__ = (UniqueConstraint("project_id", "login"),)

    login: Mapped[str]
    token_id: Mapped[int] = mapped_column(ForeignKey("tokens.id"))
    password_hash: Mapped[str | None]
    invitation: Mapped[str | None]
    invited_at: Mapped[datetime]
    failures: Mapped[int] = mapped_column(default=0)
    failed_at: Mapped[datetime | None]

    token: Mapped[Token] = relationship()


class SignIn(Base):
    __tablename__ = "sign_ins"

    sha256: Mapped[str] = mapped_column(primary_key=True)
    token_id: Mapped[int] = mapped_column(ForeignKey("tokens.id"), index=True)
    expires_at: Mapped[datetime]


class Taxon(OfProject, Base):
    __tablename__ = "taxa"
    __table_args__ = (Index(None, "project_id"),)

    name: Mapped[str]
    synonyms: Mapped[list[str]]
    # Display names, by locale.
    names: Mapped[dict[str, str]]
    genus: Mapped[str | None]
    family: Mapped[str | None]
    gbif_key: Mapped[int | None]
    toxicity: Mapped[str]
    sensitive: Mapped[bool] = mapped_column(default=False)
    merged_into: Mapped[int | None] = mapped_column(ForeignKey("taxa.id"))


class TaxonKey(Base):
    """The index of names. An exact key resolves a label, and the others answer searches."""

    __tablename__ = "taxon_keys"

    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"), primary_key=True)
    exact: Mapped[bool] = mapped_column(primary_key=True)
    # In byte order, so that the keys with one prefix are a range.
    key: Mapped[str] = mapped_column(String().with_variant(String(collation="C"), "postgresql"), primary_key=True)
    taxon_id: Mapped[int] = mapped_column(ForeignKey("taxa.id"), primary_key=True, index=True)


class LookAlike(Base):
    """Kept in both directions. A pair is listed by an operator, or else found to be often confused."""

    __tablename__ = "look_alikes"

    taxon_id: Mapped[int] = mapped_column(ForeignKey("taxa.id"), primary_key=True)
    other_id: Mapped[int] = mapped_column(ForeignKey("taxa.id"), primary_key=True)
    listed: Mapped[bool] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"))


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
        Index(None, "taxon_id", "state"),
        Index(None, "project_id", "group_id"),
        Index(None, "contributor_id", "group_name"),
    )

    public_id: Mapped[str] = mapped_column(unique=True)
    sha256: Mapped[str]
    # The hash of each picture, by role.
    media: Mapped[dict[str, str]]
    fingerprint: Mapped[bytes | None]
    # Unset for the operator's imports.
    contributor_id: Mapped[int | None] = mapped_column(ForeignKey("contributors.id"))
    licence: Mapped[str | None]
    received_at: Mapped[datetime]
    # ISO 8601 text, which keeps the offset as well as the instant.
    captured_at: Mapped[str | None]
    latitude: Mapped[float | None]
    longitude: Mapped[float | None]
    proposed_label: Mapped[str | None]
    proposed_key: Mapped[str | None]
    label_source: Mapped[str | None]
    domain: Mapped[str | None]
    group_name: Mapped[str | None]
    group_id: Mapped[str]
    split: Mapped[str]
    state: Mapped[str]
    taxon_id: Mapped[int | None] = mapped_column(ForeignKey("taxa.id"))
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

    # The teacher that scored it, from how many reference photos, and its `[taxon, probability]` pairs, best first.
    scorer: Mapped[str | None]
    scored_with: Mapped[int | None]
    suggestions: Mapped[list[list[float]]] = mapped_column(default=list)
    suggested_id: Mapped[int | None]
    confidence: Mapped[float | None]
    novel: Mapped[bool] = mapped_column(default=False)
    # A random draw from what could be accepted automatically, so its verdict is evidence about all of that.
    drawn: Mapped[bool] = mapped_column(default=False)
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
    __table_args__ = (Index(None, "public_id"),)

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


class Review(Base):
    """Append-only."""

    __tablename__ = "reviews"

    id: Mapped[int] = mapped_column(primary_key=True)
    observation_id: Mapped[int] = mapped_column(ForeignKey("observations.id"), index=True)
    reviewer_id: Mapped[int] = mapped_column(ForeignKey("tokens.id"), index=True)
    decision: Mapped[str]
    taxon_id: Mapped[int | None] = mapped_column(ForeignKey("taxa.id"))
    fit_to_train: Mapped[bool]
    created_at: Mapped[datetime]


class StandingReview(Base):
    """A review that still counts: it was not undone, and its observation was not sent back since."""

    __tablename__ = "standing_reviews"

    review_id: Mapped[int] = mapped_column(ForeignKey("reviews.id"), primary_key=True)
    observation_id: Mapped[int] = mapped_column(ForeignKey("observations.id"), index=True)


class Increment(OfProject, Base):
    __tablename__ = "increments"
    __table_args__ = (UniqueConstraint("project_id", "number"),)

    number: Mapped[int]
    size: Mapped[int]
    sealed_by: Mapped[str]
    sealed_at: Mapped[datetime]


class Job(OfProject, Base):
    __tablename__ = "jobs"
    __table_args__ = (Index(None, "state"), Index(None, "project_id", "id"))

    kind: Mapped[str]
    lane: Mapped[str]
    trigger: Mapped[str]
    request: Mapped[dict[str, Any]]
    state: Mapped[str]
    # Raised by every claim, so it is also the fencing token.
    attempts: Mapped[int] = mapped_column(default=0)
    # When a queued job may start, or when a running job's lease ends.
    due_at: Mapped[datetime]
    created_at: Mapped[datetime]
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]
    progress: Mapped[dict[str, Any] | None]
    result: Mapped[dict[str, Any] | None]
    error: Mapped[str | None]
    # The release that a run would have published, kept so that an admin can override the gate.
    draft: Mapped[dict[str, Any] | None]


class Release(OfProject, Base):
    __tablename__ = "releases"
    __table_args__ = (UniqueConstraint("project_id", "version"),)

    version: Mapped[int]
    # The incumbent that it was gated against; 0 for the first.
    parent: Mapped[int]
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), unique=True)
    created_at: Mapped[datetime]
    sha256: Mapped[str]
    size: Mapped[int]
    top1: Mapped[float | None]
    # The release that scored highest in this one's gate, itself included.
    best_version: Mapped[int]
    revision: Mapped[int]
    # The taxon behind each output; later releases only append.
    classes: Mapped[list[int]]
    # Hashes of the stored objects that hold the strategy's state, and of the record of what made it.
    parts: Mapped[dict[str, str]]
    provenance: Mapped[str]
    patched: Mapped[bool]
    # Why it was rolled back, if it was.
    reverted: Mapped[str | None]


class Patch(OfProject, Base):
    __tablename__ = "patches"
    __table_args__ = (UniqueConstraint("project_id", "to_version", "from_version"),)

    from_version: Mapped[int]
    to_version: Mapped[int]
    sha256: Mapped[str]
    size: Mapped[int]
