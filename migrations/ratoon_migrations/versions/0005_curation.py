"""What undo, probation and recall have to remember, which teacher made the scores, and imports' own split counter."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("standing_reviews", sa.Column("before", sa.JSON(), nullable=True))

    op.add_column("observations", sa.Column("lapse", sa.Integer(), nullable=True))
    op.execute("UPDATE observations SET lapse = COALESCE(revision, 0) WHERE NOT upheld")
    op.drop_index("ix_observations_contributor_id", "observations")
    op.create_index("ix_observations_contributor_id_id", "observations", ["contributor_id", "id"])

    op.add_column("split_counters", sa.Column("imported", sa.Integer(), nullable=False, server_default="0"))
    op.execute('UPDATE split_counters SET imported = "groups"')

    op.create_table(
        "recalls",
        sa.Column("cause_id", sa.Integer(), nullable=False),
        sa.Column("observation_id", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["cause_id"], ["observations.id"], name="fk_recalls_cause_id"),
        sa.ForeignKeyConstraint(["observation_id"], ["observations.id"], name="fk_recalls_observation_id"),
        sa.PrimaryKeyConstraint("cause_id", "observation_id", name="pk_recalls"),
    )
    op.create_index("ix_recalls_observation_id", "recalls", ["observation_id"])

    scorers = op.create_table(
        "scorers",
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("weights", sa.String(), nullable=True),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("digest", sa.String(), nullable=True),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_scorers_project_id"),
        sa.PrimaryKeyConstraint("project_id", name="pk_scorers"),
    )
    # Existing scores are taken to be from the teacher that the project names now, so its proof stays.
    projects = sa.table("projects", sa.column("id"), sa.column("stored_settings", sa.JSON()))
    for project_id, settings in op.get_bind().execute(sa.select(projects)).all():
        teacher = {
            "name": settings["teacher"],
            "weights": settings["teacher_weights"],
            "size": settings["teacher_size"],
        }
        op.execute(scorers.insert().values(project_id=project_id, **teacher))
