"""Projects, their jobs and what they release."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    ForeignKey,
    Index,
    UniqueConstraint,
    false,
)
from sqlalchemy.orm import Mapped, mapped_column

from ratoon.settings import Settings
from ratoon.tables.base import Base, OfProject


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
    SHARE = "share"
    CLEANUP = "cleanup"


@dataclass(frozen=True)
class Rollout:
    version: int
    percent: int
    later: list[int]
    since: str
    paused: bool = False
    # An admin has resumed it, so the failures that strangers report no longer hold it.
    overruled: bool = False


class Project(Base):
    """Every change to a project's data holds this row's lock."""

    __tablename__ = "projects"
    __allow_unmapped__ = True
    _parsed: tuple[dict[str, Any], Settings] | None = None

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    stored_settings: Mapped[dict[str, Any]]
    created_at: Mapped[datetime]
    # Since its creation, or its last restore. An older photo without a row may be one whose row was lost.
    recorded_since: Mapped[datetime]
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
    # Set while the models in the manifest may lack a change to the taxa.
    taxa_changed: Mapped[bool] = mapped_column(default=False, server_default=false())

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
        if self._parsed is None or self._parsed[0] is not self.stored_settings:
            self._parsed = self.stored_settings, Settings.model_validate(self.stored_settings)
        return self._parsed[1]


class Increment(OfProject, Base):
    __tablename__ = "increments"
    __table_args__ = (UniqueConstraint("project_id", "number"),)

    number: Mapped[int]
    size: Mapped[int]
    sealed_by: Mapped[str]
    sealed_at: Mapped[datetime]


class Job(OfProject, Base):
    __tablename__ = "jobs"
    # Some jobs are deleted, and a worker that still holds such an id must not meet it again.
    __table_args__ = (Index(None, "state"), Index(None, "project_id", "kind", "id"), {"sqlite_autoincrement": True})

    kind: Mapped[str]
    lane: Mapped[str]
    trigger: Mapped[str]
    request: Mapped[dict[str, Any]]
    state: Mapped[str]
    # Raised by every claim, so it is also the fencing token.
    attempts: Mapped[int] = mapped_column(default=0)
    failures: Mapped[int] = mapped_column(default=0)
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
    """One file that devices may be offered. Releases that differ only in what they say of taxa share their weights."""

    __tablename__ = "releases"
    __table_args__ = (UniqueConstraint("project_id", "version"),)

    version: Mapped[int]
    # The release that brought these weights. It is this one, unless this only gave them new names and warnings.
    weights_version: Mapped[int]
    # The release that it was gated against, or describes anew; 0 for the first.
    parent: Mapped[int]
    # The job that made the weights.
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), index=True)
    created_at: Mapped[datetime]
    sha256: Mapped[str]
    size: Mapped[int]
    # For counts, the share that is exactly right, beside the mean squared error.
    top1: Mapped[float | None]
    mse: Mapped[float | None]
    # The release that scored highest in this one's gate, itself included.
    best_version: Mapped[int]
    revision: Mapped[int]
    # The taxon behind each output; later releases only append.
    classes: Mapped[list[int]]
    # Hashes of the stored objects that hold the strategy's state, the record of what made it, and its model card.
    parts: Mapped[dict[str, str]]
    provenance: Mapped[str]
    card: Mapped[str]
    patched: Mapped[bool]
    # The hash of what its file says of taxa, and the `[class, toxic taxon]` warnings in that. Unset until it is read.
    description: Mapped[str | None]
    warnings: Mapped[list[list[int]] | None] = mapped_column(JSON(none_as_null=True))
    # Why it was rolled back, if it was.
    reverted: Mapped[str | None]


class Patch(OfProject, Base):
    __tablename__ = "patches"
    __table_args__ = (UniqueConstraint("project_id", "to_version", "from_version"),)

    from_version: Mapped[int]
    to_version: Mapped[int]
    sha256: Mapped[str]
    size: Mapped[int]


class Event(OfProject, Base):
    """For the webhook."""

    __tablename__ = "events"

    kind: Mapped[str]
    body: Mapped[dict[str, Any]]
    created_at: Mapped[datetime]
    attempts: Mapped[int] = mapped_column(default=0)
    due_at: Mapped[datetime]
    sent_at: Mapped[datetime | None]
