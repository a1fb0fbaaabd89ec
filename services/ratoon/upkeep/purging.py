"""Removes from the database's own files the old versions of rows, which neither database overwrites by itself.

Only rewriting a table is sure to leave none, and it keeps writers waiting. So it is done at once where that is quick,
daily where it takes seconds, and not at all beyond that.
"""

from sqlalchemy import Connection, func, select
from sqlalchemy.exc import OperationalError

from ratoon.database import Database
from ratoon.tables import FingerprintBand, Observation, Receipt, StandingReview

# The most bytes that are rewritten after each erasure, and by the daily clean-up.
AT_ONCE, DAILY = 32_000_000, 500_000_000
# Writers queue behind a purge while it waits for readers, so it soon gives up.
PATIENCE_MILLISECONDS = 1000
TABLES = [kind.__tablename__ for kind in (Observation, Receipt, FingerprintBand, StandingReview)]


def purge(database: Database, most_bytes: int) -> bool:
    """Says whether it was done. A long read, such as a backup's, prevents it."""
    with database.maintenance() as connection:
        if connection.dialect.name == "sqlite":
            return _purge_sqlite(connection, most_bytes)
        return _purge_postgresql(connection, most_bytes)


def _purge_sqlite(connection: Connection, most_bytes: int) -> bool:
    run = connection.exec_driver_sql

    def empty_log() -> bool:
        run(f"PRAGMA busy_timeout = {PATIENCE_MILLISECONDS}")
        is_busy, *_ = run("PRAGMA wal_checkpoint(TRUNCATE)").one()
        return not is_busy

    # `secure_delete` zeroes a row that is changed, but not the copy that it left behind when a page was split.
    if run("PRAGMA page_count").scalar_one() * run("PRAGMA page_size").scalar_one() <= most_bytes:
        run("VACUUM")
    return empty_log()


def _purge_postgresql(connection: Connection, most_bytes: int) -> bool:
    from psycopg.errors import LockNotAvailable

    size = sum(connection.execute(select(func.pg_total_relation_size(table))).scalar_one() for table in TABLES)
    # A plain VACUUM only makes the space of dead rows free for new ones. The planner's statistics hold values too.
    options = "FULL, ANALYZE" if size <= most_bytes else "ANALYZE"
    connection.exec_driver_sql(f"SET lock_timeout = {PATIENCE_MILLISECONDS}")
    try:
        connection.exec_driver_sql(f"VACUUM ({options}) {', '.join(TABLES)}")
    except OperationalError as error:
        if isinstance(error.orig, LockNotAvailable):
            return False
        raise
    return True
