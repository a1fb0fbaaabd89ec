"""A proof that was stored under the first schema, which recorded only the teacher's name."""

import os
from datetime import datetime

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

import ratoon_migrations
from ratoon import projects, scorers, triage
from ratoon.settings import Settings
from ratoon.stores import Stores

BLANKS = {int: 0, float: 0.0, bool: False, str: "", bytes: b"", datetime: datetime.fromisoformat("2026-01-01")}


def row(table, **values):
    required = [column for column in table.columns if not column.nullable]
    return {
        column.name: [] if isinstance(column.type, sa.JSON) else BLANKS[column.type.python_type] for column in required
    } | values


def store_proof(url):
    engine = sa.create_engine(url)
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(ratoon_migrations.FOLDER))
        command.upgrade(config, "0001")
        schema = sa.MetaData()
        schema.reflect(connection)
        settings = Settings(toxic_list="none_applies")
        table = schema.tables["projects"]
        connection.execute(table.insert(), row(table, id=1, name="plants", stored_settings=settings.model_dump()))
        table = schema.tables["observations"]
        draw = row(
            table, project_id=1, state="verified", drawn=True, upheld=True, confidence=0.9, scorer=settings.teacher
        )
        connection.execute(
            table.insert(), [draw | {"id": n, "public_id": str(n), "sha256": str(n)} for n in range(1, 510)]
        )
    engine.dispose()


def test_it_holds_until_the_teacher_changes(either_database, monkeypatch, tmp_path):
    url = os.environ.get("RATOON_DATABASE_URL", f"sqlite:///{tmp_path}/first.db")
    monkeypatch.setenv("RATOON_DATABASE_URL", url)
    store_proof(url.replace("postgresql://", "postgresql+psycopg://"))
    with Stores() as stores, stores.database.write() as session:
        project = projects.find(session, "plants")
        assert triage.threshold(session, project) == 0.5
        scorers.adopt(session, project, scorers.identify(project.settings))
        assert triage.threshold(session, project) == 0.5
        projects.change(session, "plants", {"teacher_size": 224}, stores.clock())
        assert triage.threshold(session, project) is None
