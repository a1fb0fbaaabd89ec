"""Transactions on SQLite or PostgreSQL. Opening a database brings its tables up to date."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import (
    ARRAY,
    URL,
    ColumnElement,
    Connection,
    Engine,
    String,
    Table,
    any_,
    bindparam,
    create_engine,
    event,
    func,
    insert,
    literal,
    select,
    update,
)
from sqlalchemy.exc import DatabaseError, DBAPIError, InterfaceError, OperationalError, TimeoutError
from sqlalchemy.orm import InstrumentedAttribute, Session

from ratoon.batching import chunks
from ratoon.errors import Unavailable
from ratoon_migrations import UnknownSchema, upgrade

WAIT_SECONDS, LEAST_STALL_SECONDS = 60, 10
# An error would otherwise carry the statement's values, positions among them, into the log.
PRIVATE: dict[str, Any] = {"hide_parameters": True}


class Database:
    _reader: Engine
    _writer: Engine
    _glancer: Engine

    def __init__(self, url: URL, lease_seconds: float = 60) -> None:
        if url.get_backend_name() == "sqlite":
            self._reader = self._glancer = _sqlite(url)
            self._writer = self._reader.execution_options(begin="BEGIN IMMEDIATE")
        else:
            self._reader, self._glancer = (_postgresql(url, level) for level in ("REPEATABLE READ", "AUTOCOMMIT"))
            # A process that stalls while it holds a project's lock loses it, as it would its lease.
            stall = f"idle_in_transaction_session_timeout = {round(1000 * max(lease_seconds, LEAST_STALL_SECONDS))}"
            self._writer = _postgresql(url, "READ COMMITTED", stall, f"lock_timeout = '{WAIT_SECONDS}s'")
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
    def glance(self) -> Iterator[Session]:
        """Reads that need not be of one instant, which saves the round trips of a transaction."""
        with _outages(), Session(self._glancer) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Commits, durably, when the block ends without an error."""
        with _outages(), Session(self._writer, expire_on_commit=False) as session, session.begin():
            yield session

    @contextmanager
    def maintenance(self) -> Iterator[Connection]:
        """A connection outside any transaction, as VACUUM needs. It is not used again, so its settings may change."""
        with _outages(), self._glancer.execution_options(begin=None).connect() as connection:
            connection.detach()
            yield connection

    def close(self) -> None:
        for engine in (self._reader, self._writer, self._glancer):
            engine.dispose()


def among(session: Session, column: InstrumentedAttribute[Any], values: Collection[str]) -> ColumnElement[bool]:
    """`IN`, but for PostgreSQL as one array: it would plan the statement anew for each length of a list."""
    is_postgresql = session.get_bind().dialect.name == "postgresql"
    return column == any_(literal(list(values), ARRAY(String))) if is_postgresql else column.in_(values)


def copy_rows(
    source: Session,
    target: Session,
    tables: Sequence[Table],
    show: Callable[[str, int, int], None] = lambda *_: None,
    project_id: int | None = None,
) -> None:
    """With their ids, into empty tables. Each of `tables` comes after those that it refers to."""
    for number, table in enumerate(tables):
        query = select(table).order_by(*table.primary_key)
        if project_id is not None:
            query = query.where(table.c["project_id" if "project_id" in table.c else "id"] == project_id)
        # A row may point at a later one of its own table, so those links are made afterwards.
        inner, links = [key.parent.name for key in table.foreign_keys if key.column.table is table], []
        for rows in source.execute(query.execution_options(yield_per=2000)).mappings().partitions():
            show("copying rows", number, len(tables))
            target.execute(insert(table), [dict(row) | dict.fromkeys(inner) for row in rows])
            links += [
                {"own": row["id"], **{name: row[name] for name in inner}} for row in rows if any(map(row.get, inner))
            ]
        for chunk in chunks(links, 2000):
            target.execute(update(table).where(table.c.id == bindparam("own")), chunk)
        if "id" in table.c and target.get_bind().dialect.name == "postgresql":
            target.execute(select(func.setval(func.pg_get_serial_sequence(table.name, "id"), func.max(table.c.id))))


def _postgresql(url: URL, isolation_level: str, *settings: str) -> Engine:
    import psycopg

    # Without the last three, a server that vanished from the network would be waited for for hours.
    options = {"connect_timeout": 10, "keepalives_idle": 15, "keepalives_interval": 5, "tcp_user_timeout": 30_000}
    engine = create_engine(
        url,
        isolation_level=isolation_level,
        pool_pre_ping=True,
        paramstyle="numeric_dollar",
        connect_args=options,
        **PRIVATE,
    )

    @event.listens_for(engine, "connect", insert=True)
    def configure(connection: Any, _: object) -> None:
        # With PostgreSQL's own placeholders. The driver would rewrite any other kind, for each long statement anew.
        connection.cursor_factory, connection.server_cursor_factory = psycopg.RawCursor, psycopg.RawServerCursor
        for setting in settings:
            connection.execute(f"SET {setting}")
        connection.commit()

    return engine


def _sqlite(url: URL) -> Engine:
    engine = create_engine(
        url, connect_args={"timeout": WAIT_SECONDS, "isolation_level": None}, max_overflow=-1, **PRIVATE
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
            connection.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # A writer takes the lock at once: SQLite cannot wait for it after the transaction has read.
        if statement := connection.get_execution_options().get("begin", "BEGIN"):
            connection.exec_driver_sql(statement)

    return engine


@contextmanager
def _outages() -> Iterator[None]:
    try:
        yield
    except (DBAPIError, TimeoutError) as error:
        if isinstance(error, DBAPIError) and not (
            isinstance(error, OperationalError | InterfaceError) or error.connection_invalidated
        ):
            raise
        raise Unavailable(f"the database is unavailable: {_first_line(error)}") from error


def _first_line(error: Exception) -> str:
    return str(getattr(error, "orig", error)).partition("\n")[0]
