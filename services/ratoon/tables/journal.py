"""The journal of changes that a restore must not undo, and the last backup of each project."""

from datetime import datetime

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from ratoon.tables.base import Base, OfProject


class JournalEntry(OfProject, Base):
    """Committed with the changes that it describes, so a database has the row exactly if it has those changes."""

    __tablename__ = "journal_entries"
    __table_args__ = (
        Index(None, "project_id", "recorded_at"),
        Index(None, "project_id", "in_backup"),
        Index(None, "in_store"),
    )

    # The hash of `content`, which names the entry's copies.
    sha256: Mapped[str]
    content: Mapped[bytes]
    recorded_at: Mapped[datetime]
    # Whether it has been copied to the object store, and to the folder of the last backup.
    in_store: Mapped[bool] = mapped_column(default=False)
    in_backup: Mapped[bool] = mapped_column(default=False)


class LastBackup(Base):
    __tablename__ = "last_backups"

    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"), primary_key=True)
    made_at: Mapped[datetime]
    folder: Mapped[str]
    # The address of the database that was backed up. A copy of it, as in a drill, must not write to `folder`.
    database: Mapped[str]
    # The id of the object store that went on receiving the journal. Unset if that store could not be written.
    store_id: Mapped[str | None]
    # The id of the signing key that the backup holds.
    key_id: Mapped[str | None]
