"""Records who paired each token, daily usage, earlier tokens and freed photos, and completes earlier erasures."""

import uuid
from datetime import UTC, datetime
from itertools import groupby

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

tokens = sa.table(
    "tokens",
    *map(sa.column, ("id", "contributor_id", "paired_from")),
    sa.column("created_at", sa.DateTime()),
    sa.column("revoked_at", sa.DateTime()),
)
observations = sa.table(
    "observations",
    *map(sa.column, ("id", "state", "group_id", "rank")),
    sa.column("erased", sa.Boolean()),
    sa.column("received_at", sa.DateTime()),
    sa.column("discarded_at", sa.DateTime()),
)
receipts = sa.table(
    "receipts",
    *map(sa.column, ("token_id", "observation_id")),
    sa.column("key", sa.String()),
    sa.column("claim", sa.JSON()),
)
bands = sa.table("fingerprint_bands", sa.column("observation_id"))


def upgrade() -> None:
    # Alembic would add a foreign key to SQLite by copying the table, which the rows that refer to it forbid.
    op.execute(
        "ALTER TABLE tokens ADD COLUMN paired_from INTEGER CONSTRAINT fk_tokens_paired_from REFERENCES tokens (id)"
    )
    op.add_column("observations", sa.Column("discarded_at", sa.DateTime(), nullable=True))
    op.add_column("observations", sa.Column("freed", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.create_index("ix_receipts_observation_id", "receipts", ["observation_id"])
    op.create_table(
        "daily_usage",
        sa.Column("holder", sa.String(), nullable=False),
        sa.Column("day", sa.Integer(), nullable=False),
        sa.Column("photos", sa.Integer(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("holder", name="pk_daily_usage"),
    )
    op.create_table(
        "earlier_tokens",
        sa.Column("contributor_id", sa.Integer(), nullable=False),
        sa.Column("token_id", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["contributor_id"], ["contributors.id"], name="fk_earlier_tokens_contributor_id"),
        sa.ForeignKeyConstraint(["token_id"], ["tokens.id"], name="fk_earlier_tokens_token_id"),
        sa.PrimaryKeyConstraint("contributor_id", "token_id", name="pk_earlier_tokens"),
    )
    now = datetime.now(UTC).replace(tzinfo=None)
    # Their time starts now, so that an upgrade deletes nothing before the operator can change the setting.
    op.execute(
        observations.update().where(observations.c.state.in_(("rejected", "withdrawn"))).values(discarded_at=now)
    )
    _link_pairs(op.get_bind(), now)
    _complete_erasures(op.get_bind())


def _link_pairs(connection: sa.Connection, now: datetime) -> None:
    """Links each paired token to the newest of its contributor's tokens that could have paired it.

    Which of them did was not recorded. This way each one that could have is among its ancestors.
    """
    shared = sa.select(tokens.c.contributor_id).group_by(tokens.c.contributor_id).having(sa.func.count() > 1)
    query = sa.select(tokens).where(tokens.c.contributor_id.in_(shared)).order_by(tokens.c.contributor_id, tokens.c.id)
    for _, group in groupby(connection.execute(query).all(), lambda token: token.contributor_id):
        first, *paired = group
        earlier = [first]
        revoked = {first.id} if first.revoked_at else set()
        for token in paired:
            usable = (old for old in reversed(earlier) if not old.revoked_at or old.revoked_at >= token.created_at)
            parent = next(usable, earlier[-1])
            revoked_at = token.revoked_at or (now if parent.id in revoked else None)
            connection.execute(
                tokens.update().where(tokens.c.id == token.id).values(paired_from=parent.id, revoked_at=revoked_at)
            )
            earlier.append(token)
            if revoked_at:
                revoked.add(token.id)


def _complete_erasures(connection: sa.Connection) -> None:
    erased = sa.select(observations.c.id).where(observations.c.erased)
    connection.execute(bands.delete().where(bands.c.observation_id.in_(erased)))
    for row in connection.execute(erased.add_columns(observations.c.received_at)).all():
        day = row.received_at.replace(hour=0, minute=0, second=0, microsecond=0)
        blanked = {"received_at": day, "rank": day.replace(tzinfo=UTC).timestamp()}
        connection.execute(observations.update().where(observations.c.id == row.id).values(blanked))
    of_erased = receipts.c.observation_id.in_(erased)
    connection.execute(receipts.update().where(of_erased, receipts.c.claim.is_not(None)).values(claim={"label": None}))
    named = sa.select(receipts.c.token_id, receipts.c.key).where(of_erased, receipts.c.key.startswith("id:"))
    for token_id, key in connection.execute(named).all():
        receipt = receipts.update().where(receipts.c.token_id == token_id, receipts.c.key == key)
        connection.execute(receipt.values(key=f"erased:{uuid.uuid4()}"))
