"""The journal that a restore replays, and the last backup of each project."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "journal_entries",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.Column("sha256", sa.String(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.Column("recorded_at", sa.DateTime(), nullable=False),
        sa.Column("in_store", sa.Boolean(), nullable=False),
        sa.Column("in_backup", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_journal_entries_project_id"),
        sa.PrimaryKeyConstraint("id", name="pk_journal_entries"),
    )
    op.create_index("ix_journal_entries_project_id_recorded_at", "journal_entries", ["project_id", "recorded_at"])
    op.create_index("ix_journal_entries_project_id_in_backup", "journal_entries", ["project_id", "in_backup"])
    op.create_index("ix_journal_entries_in_store", "journal_entries", ["in_store"])
    op.create_table(
        "last_backups",
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.Column("made_at", sa.DateTime(), nullable=False),
        sa.Column("folder", sa.String(), nullable=False),
        sa.Column("database", sa.String(), nullable=False),
        sa.Column("store_id", sa.String(), nullable=True),
        sa.Column("key_id", sa.String(), nullable=True),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_last_backups_project_id"),
        sa.PrimaryKeyConstraint("project_id", name="pk_last_backups"),
    )
