"""Connections and transactions.

SQLite has one writer at a time. PostgreSQL has many, so a write transaction that depends on what
it reads must first lock those rows, or a name that all such transactions share.
"""

import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock
from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Engine,
    Insert,
    Row,
    Table,
    create_engine,
    event,
    inspect,
    make_url,
    or_,
    text,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from cukiln.core.problems import RefusedError, ServiceError
from cukiln.store import prepared
from cukiln.store.outage import OutageError
from cukiln.store.tables.fleet import heartbeats

MIGRATIONS = Path(__file__).with_name("migrations")
BUSY_SECONDS = 120

Record = Row[*tuple[Any, ...]]
_Item = TypeVar("_Item")
_DEADLOCK, _LOCK_TIMEOUT = "40P01", "55P03"
_LOCK_NAME = text("SELECT pg_advisory_xact_lock(hashtextextended(:name, 0))")


class DatabaseDownError(OutageError):
    def __init__(self, *_: object) -> None:
        cause = "The database did not answer, or its disk is full."
        super().__init__("database-down", cause, "Try again shortly.")


class RaceLostError(DatabaseDownError):
    """Another transaction came between. Nothing was written, so the caller may start again."""


class Database:
    """An outage raises DatabaseDownError, whatever the driver calls it."""

    def __init__(self, url: str | Path) -> None:
        location = _parse(url) if isinstance(url, str) else URL.create("sqlite", database=str(url))
        self.is_sqlite = location.get_backend_name() == "sqlite"
        # SQLite's own wait for a busy database sleeps in steps; threads queue here instead.
        self._writer_lock = threading.Lock() if self.is_sqlite else nullcontext()
        if self.is_sqlite:
            self._readers = self._writers = _open_sqlite(location)
            self._heartbeats = _open_sqlite(location.set(database=f"{location.database}-beats"))
        else:
            # Imported late, so that a local service does not load the driver.
            from cukiln.store.postgres import open_engine

            fixed = {"max_overflow": 0, "pool_timeout": BUSY_SECONDS}
            self._readers = open_engine(location, writes=False, pool_size=3, max_overflow=8)
            self._writers = open_engine(location, writes=True, pool_size=4, **fixed)
            self._heartbeats = open_engine(location, writes=True, pool_size=1, **fixed)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """Sees the database as it was at one moment, and waits for no writer."""
        with _outages(), self._readers.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def write(self, lock: str | None = None) -> Iterator[Connection]:
        """For reading and writing rows: no blob, network call, parsing or scan belongs here."""
        with self._writer_lock, _outages(), self._writers.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            if lock:
                lock_name(connection, lock)
            yield connection

    @contextmanager
    def heartbeats(self) -> Iterator[Connection]:
        """For that table alone, which no other transaction can hold up: it has a connection of
        its own, and on SQLite a file of its own."""
        with _outages(), self._heartbeats.begin() as connection:
            yield connection

    def probe(self) -> None:
        with self.read() as connection:
            connection.scalar(text("SELECT 1"))

    def migrate(self, lock_file: Path) -> None:
        """Brings the schema up to date; refuses one that a later release wrote."""
        own = _own_schema()
        # Two first connections would race to switch a new SQLite file to WAL.
        with FileLock(lock_file), self.write("schema") as connection:
            current = _schema_of(connection)
            if current is not None and current > own:
                raise _newer(current)
            if current != own:
                _upgrade(connection)
            if self.is_sqlite:
                heartbeats.create(self._heartbeats, checkfirst=True)

    def require_own_schema(self) -> None:
        """For a worker, which must not migrate a database under the API that uses it."""
        own = _own_schema()
        with self.read() as connection:
            current = _schema_of(connection)
        if current is None:
            raise ServiceError(
                "empty-database",
                "No cukiln service has used this database.",
                "Start `cukiln serve` on it first, or correct CUKILN_DATABASE_URL.",
            )
        if current > own:
            raise _newer(current)
        if current != own:
            raise ServiceError(
                "older-database",
                f"The database has schema {current}, and this worker needs {own}.",
                "Upgrade the API first, or install its version of cukiln on this machine.",
            )


def lock_name(connection: Connection, name: str) -> None:
    """Until the commit, other transactions that ask for this name wait."""
    if connection.dialect.name != "sqlite":
        connection.execute(_LOCK_NAME, {"name": name})


def limit_lock_wait(connection: Connection, seconds: float) -> None:
    """In this transaction, a longer wait for a row raises RaceLostError."""
    if connection.dialect.name != "sqlite":
        connection.exec_driver_sql(f"SET LOCAL lock_timeout = {round(seconds * 1000)}")


def upsert(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        keys = [column.name for column in table.primary_key]
        # In one order for all, so that two transactions never wait for each other's rows.
        ordered = sorted(rows, key=lambda row: [row[key] for key in keys])
        prepared.run(connection, _upsert(connection.dialect.name, table, tuple(rows[0])), *ordered)


def is_among(column: ColumnElement[str], values: Iterable[str]) -> ColumnElement[bool]:
    """For a frequent statement: SQLAlchemy writes an IN list out anew at each execution."""
    return or_(*(column == value for value in values))


def insert_new(connection: Connection, table: Table) -> Insert:
    """Leaves out each row that would repeat a unique value."""
    dialect = sqlite if connection.dialect.name == "sqlite" else postgresql
    statement: Insert = dialect.insert(table).on_conflict_do_nothing()
    return statement


@cache
def _upsert(dialect: str, table: Table, columns: tuple[str, ...]) -> Insert:
    insert = (sqlite if dialect == "sqlite" else postgresql).insert(table)
    changes = {name: insert.excluded[name] for name in columns if not table.c[name].primary_key}
    statement: Insert = insert.on_conflict_do_update(index_elements=table.primary_key, set_=changes)
    return statement


def batches(items: Iterable[_Item], size: int = 900) -> Iterator[list[_Item]]:
    """Keeps an IN list under the databases' limits on parameters."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def _parse(url: str) -> URL:
    with suppress(ArgumentError, ValueError):
        location = make_url(url)
        if location.get_backend_name() in ("sqlite", "postgres", "postgresql"):
            return location
    raise RefusedError(
        "bad-setting",
        "CUKILN_DATABASE_URL names neither PostgreSQL nor SQLite.",
        "Write postgresql://USER:PASSWORD@HOST/NAME, with the password percent-encoded.",
    )


@contextmanager
def _outages() -> Iterator[None]:
    try:
        yield
    except PoolTimeoutError as error:
        raise DatabaseDownError from error
    except DBAPIError as error:
        if getattr(error.orig, "sqlstate", None) in (_DEADLOCK, _LOCK_TIMEOUT):
            raise RaceLostError from error.orig
        if error.connection_invalidated or isinstance(error, OperationalError):
            raise DatabaseDownError from error.orig
        raise


def _own_schema() -> str:
    return max(path.name[:4] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))


def _schema_of(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return str(connection.scalar(text("SELECT version_num FROM alembic_version")))


def _newer(schema: str) -> ServiceError:
    cause = f"The database has schema {schema}, which a later cukiln wrote."
    return ServiceError("newer-database", cause, "Upgrade cukiln on this machine.")


def _upgrade(connection: Connection) -> None:
    # Imported late: Alembic takes longer to load than a start with nothing to migrate.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")


def _open_sqlite(location: URL) -> Engine:
    engine = create_engine(location, pool_size=8, max_overflow=64)
    event.listen(engine, "connect", _prepare_sqlite)
    return engine


def _prepare_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None
    for pragma in (
        f"busy_timeout={BUSY_SECONDS * 1000}",
        "journal_mode=WAL",
        "synchronous=NORMAL",
        "foreign_keys=ON",
    ):
        connection.execute(f"PRAGMA {pragma}")
