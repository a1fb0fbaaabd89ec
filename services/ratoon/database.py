"""Transactions on SQLite or PostgreSQL. Opening a database brings its tables up to date."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.exc import DatabaseError, InterfaceError, OperationalError, TimeoutError
from sqlalchemy.orm import Session

from ratoon.errors import Unavailable
from ratoon_migrations import UnknownSchema, upgrade


class Database:
    _reader: Engine
    _writer: Engine

    def __init__(self, url: URL) -> None:
        if url.get_backend_name() == "sqlite":
            self._reader = _sqlite(url)
            self._writer = self._reader.execution_options(begin="BEGIN IMMEDIATE")
        else:
            self._writer = create_engine(url, pool_pre_ping=True, connect_args={"connect_timeout": 10})
            self._reader = self._writer.execution_options(isolation_level="REPEATABLE READ")
        try:
            with self._writer.begin() as connection:
                upgrade(connection)
        except DatabaseError as error:
            raise Unavailable(f"cannot open the database {url}: {_first_line(error)}") from error
        except UnknownSchema as error:
            raise Unavailable(str(error)) from error

    @contextmanager
    def read(self) -> Iterator[Session]:
        """One consistent snapshot."""
        with _outages(), Session(self._reader) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Commits, durably, when the block ends without an error."""
        with _outages(), Session(self._writer, expire_on_commit=False) as session, session.begin():
            yield session

    def close(self) -> None:
        self._reader.dispose()


def _sqlite(url: URL) -> Engine:
    engine = create_engine(url, connect_args={"timeout": 60, "isolation_level": None}, max_overflow=-1)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
            connection.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # A writer takes the lock at once: SQLite cannot wait for it after the transaction has read.
        connection.exec_driver_sql(connection.get_execution_options().get("begin", "BEGIN"))

    return engine


@contextmanager
def _outages() -> Iterator[None]:
    try:
        yield
    except (OperationalError, InterfaceError, TimeoutError) as error:
        raise Unavailable(f"the database is unavailable: {_first_line(error)}") from error


def _first_line(error: Exception) -> str:
    return str(getattr(error, "orig", error)).partition("\n")[0]
