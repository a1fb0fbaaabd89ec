"""Pairs, rejections and erasures that were stored under the first schema."""

from datetime import UTC, datetime, timedelta

from alembic import command
from alembic.config import Config as AlembicConfig
from sqlalchemy import MetaData, create_engine, insert, null, select

from ratoon import projects, tokens
from ratoon.config import load_config
from ratoon.stores import Stores
from ratoon.tables import FingerprintBand, Observation, Receipt
from ratoon_migrations import FOLDER

START = datetime(2026, 3, 4, 9, 30, tzinfo=UTC)
BLANKS = {int: 0, float: 0.0, bool: False, str: "", bytes: b"", dict: {}, datetime: START.replace(tzinfo=None)}
TEACHER = {"teacher": "any", "teacher_weights": None, "teacher_size": 32}


def day(number):
    return (START + timedelta(days=number)).replace(tzinfo=None)


def first_schema(**rows):
    """Makes the configured database at revision 0001, with these rows in each table, of one project."""
    config = load_config()
    config.home.mkdir(exist_ok=True)
    engine = create_engine(config.database())
    with engine.begin() as connection:
        alembic = AlembicConfig(attributes={"connection": connection})
        alembic.set_main_option("script_location", str(FOLDER))
        command.upgrade(alembic, "0001")
        metadata = MetaData()
        metadata.reflect(connection)
        for name, listed in {"projects": [{"id": 1, "name": "plants", "stored_settings": TEACHER}], **rows}.items():
            table = metadata.tables[name]
            needed = {column.name: BLANKS.get(column.type.python_type, {}) for column in table.c if not column.nullable}
            if "project_id" in needed:
                needed["project_id"] = 1
            for row in listed:
                connection.execute(insert(table).values(needed | row))
    engine.dispose()


def token(id, contributor, created, revoked=None):
    times = {"created_at": day(created), "revoked_at": revoked and day(revoked)}
    return {"id": id, "role": "device", "sha256": str(id), "contributor_id": contributor, **times}


def test_stored_pairs_end_with_any_token_that_could_have_paired_them(either_database):
    first_schema(
        contributors=[{"id": number} for number in (1, 2, 3)],
        tokens=[
            *(token(1, 1, 0, revoked=5), token(2, 1, 1), token(3, 1, 6)),
            *(token(4, 2, 0), token(5, 2, 1, revoked=2), token(6, 2, 3), token(7, 2, 4)),
            token(8, 3, 9),
        ],
    )
    with Stores() as stores, stores.database.write() as session:
        project = projects.find(session, "plants")
        assert [record.id for record in tokens.listed(session, project) if not record.revoked_at] == [4, 6, 7, 8]
        assert [record.id for record in tokens.revoke(session, project, 6, stores.clock())] == [6, 7]


def test_earlier_erasures_are_completed_and_earlier_rejections_get_their_full_time(either_database):
    states = {1: "withdrawn", 2: "rejected"}
    first_schema(
        contributors=[{"id": 1}],
        tokens=[token(1, 1, 0)],
        observations=[
            {"id": id, "public_id": str(id), "sha256": str(id), "state": state, "erased": id == 1, "group_id": "bush"}
            for id, state in states.items()
        ],
        fingerprint_bands=[{"band": 7, "observation_id": id} for id in states],
        receipts=[
            {"token_id": 1, "key": "id:1772616600", "observation_id": 1, "claim": {"label": None, "latitude": 21.5}},
            {"token_id": 1, "key": "id:kept", "observation_id": 2, "claim": null()},
        ],
    )
    upgraded_after = datetime.now(UTC)
    with Stores() as stores, stores.database.read() as session:
        erased, rejected = session.scalars(select(Observation).order_by(Observation.id))
        assert session.scalars(select(FingerprintBand.observation_id)).all() == [2]
        assert (erased.received_at, rejected.received_at) == (START.replace(hour=0, minute=0), START)
        assert erased.group_id == rejected.group_id
        assert rejected.discarded_at >= upgraded_after
        receipts = session.scalars(select(Receipt).order_by(Receipt.observation_id))
        assert [(receipt.key[:7], receipt.claim) for receipt in receipts] == [
            ("erased:", {"label": None}),
            ("id:kept", None),
        ]
