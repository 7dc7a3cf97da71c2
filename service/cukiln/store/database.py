"""Connections and transactions. Writers take turns, so a write transaction sees no other's work."""

import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock
from sqlalchemy import URL, Connection, Row, Table, create_engine, event, inspect, make_url, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from cukiln.core.problems import RefusedError, ServiceError

MIGRATIONS = Path(__file__).with_name("migrations")
BUSY_SECONDS = 120

Record = Row[*tuple[Any, ...]]
_Item = TypeVar("_Item")


class Database:
    """An outage raises OperationalError, whatever the driver calls it."""

    def __init__(self, url: str | Path) -> None:
        location = _parse(url) if isinstance(url, str) else URL.create("sqlite", database=str(url))
        self.is_sqlite = location.get_backend_name() == "sqlite"
        # SQLite's own wait for a busy database sleeps in steps; threads queue here instead.
        self._turn = threading.Lock()
        self._writer_lock: Callable[[Connection], AbstractContextManager[None]]
        if self.is_sqlite:
            self.engine = self._snapshots = create_engine(location, pool_size=8, max_overflow=64)
            event.listen(self.engine, "connect", _prepare_sqlite)
            self._writer_lock = _begin_immediately
        else:
            # Imported late, so that a local service does not load the driver.
            from cukiln.store import postgres

            self.engine = postgres.open_engine(location)
            self._snapshots = self.engine.execution_options(isolation_level="REPEATABLE READ")
            self._writer_lock = postgres.WriterLock().held

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with _outages(), self._snapshots.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        with (
            self._turn,
            _outages(),
            self.engine.begin() as connection,
            self._writer_lock(connection),
        ):
            yield connection

    def probe(self) -> None:
        with self.read() as connection:
            connection.scalar(text("SELECT 1"))

    def migrate(self, lock_file: Path) -> None:
        """Brings the schema up to date; refuses one that a later release wrote."""
        own = _own_schema()
        # Two first connections would race to switch a new SQLite file to WAL.
        with FileLock(lock_file), self.write() as connection:
            current = _schema_of(connection)
            if current is not None and current > own:
                raise _newer(current)
            if current != own:
                _upgrade(connection)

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


def upsert(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    if not rows:
        return
    dialect = sqlite if connection.dialect.name == "sqlite" else postgresql
    insert = dialect.insert(table)
    changes = {name: insert.excluded[name] for name in rows[0] if not table.c[name].primary_key}
    keys = list(table.primary_key)
    connection.execute(insert.on_conflict_do_update(index_elements=keys, set_=changes), rows)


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
        raise OperationalError(None, None, error) from error
    except DBAPIError as error:
        if error.connection_invalidated and not isinstance(error, OperationalError):
            raise OperationalError(None, None, error.orig or error) from error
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


@contextmanager
def _begin_immediately(connection: Connection) -> Iterator[None]:
    connection.exec_driver_sql("BEGIN IMMEDIATE")
    yield


def _upgrade(connection: Connection) -> None:
    # Imported late: Alembic takes longer to load than a start with nothing to migrate.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")


def _prepare_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None
    for pragma in (
        f"busy_timeout={BUSY_SECONDS * 1000}",
        "journal_mode=WAL",
        "synchronous=NORMAL",
        "foreign_keys=ON",
    ):
        connection.execute(f"PRAGMA {pragma}")
