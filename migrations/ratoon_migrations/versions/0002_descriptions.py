"""Releases that give earlier weights new names and warnings, and flags that reach further than one taxon."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("taxa", sa.Column("listed_as", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("taxa", sa.Column("is_distinct", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("look_alikes", sa.Column("inherited", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("projects", sa.Column("taxa_changed", sa.Boolean(), nullable=False, server_default=sa.false()))
    # The sweep then spreads the flags and looks at every model on offer, and so delivers the warnings that were lost.
    op.execute("UPDATE projects SET taxa_changed = TRUE")

    op.add_column("releases", sa.Column("weights_version", sa.Integer(), nullable=True))
    op.add_column("releases", sa.Column("description", sa.String(), nullable=True))
    op.add_column("releases", sa.Column("warnings", sa.JSON(none_as_null=True), nullable=True))
    op.execute("UPDATE releases SET weights_version = version")
    with op.batch_alter_table("releases") as releases:
        releases.alter_column("weights_version", nullable=False)
        releases.drop_constraint("uq_releases_job_id", type_="unique")
    op.create_index("ix_releases_job_id", "releases", ["job_id"])
