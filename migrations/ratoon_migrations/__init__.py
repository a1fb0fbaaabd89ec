"""Alembic migrations: the only thing that creates or changes tables."""

from pathlib import Path

from sqlalchemy import Connection, inspect

FOLDER = Path(__file__).parent
# Any constant; processes that start together take turns on it.
ADVISORY_LOCK = 0x5241544F


class UnknownSchema(Exception):
    pass


def upgrade(connection: Connection) -> None:
    """Brings the database to the latest revision, inside the caller's write transaction."""
    # Files are named `<revision>_<subject>.py`, so the common case needs no slow import of Alembic.
    revisions = sorted(path.name.partition("_")[0] for path in (FOLDER / "versions").glob("[0-9]*.py"))
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({ADVISORY_LOCK})")
    if inspect(connection).has_table("alembic_version"):
        current = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
        if current == revisions[-1]:
            return
        if current and current not in revisions:
            raise UnknownSchema(f"the database has schema {current}, from a newer Ratoon; upgrade this one")

    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
    command.upgrade(config, "head")
