"""Connections and transactions. Writers take turns, so a write transaction sees no other's work."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock
from sqlalchemy import URL, Connection, Row, Table, create_engine, event, inspect, make_url, text
from sqlalchemy.dialects import postgresql, sqlite

from cukiln.core.problems import ServiceError

MIGRATIONS = Path(__file__).with_name("migrations")
BUSY_SECONDS = 120
_WRITER_LOCK = 0x63756B696C6E

Record = Row[*tuple[Any, ...]]
_Item = TypeVar("_Item")


class Database:
    def __init__(self, url: str | Path) -> None:
        location = (
            make_url(url) if isinstance(url, str) else URL.create("sqlite", database=str(url))
        )
        if location.drivername in ("postgres", "postgresql"):
            location = location.set(drivername="postgresql+psycopg")
        self.is_sqlite = location.get_backend_name() == "sqlite"
        self.engine = create_engine(
            location, pool_size=8, max_overflow=64, pool_pre_ping=not self.is_sqlite
        )
        # SQLite's own wait for a busy database sleeps in steps; threads queue here instead.
        self._turn = threading.Lock()
        if self.is_sqlite:
            event.listen(self.engine, "connect", _prepare_sqlite)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self.engine.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        with self._turn, self.engine.begin() as connection:
            connection.exec_driver_sql(
                "BEGIN IMMEDIATE"
                if self.is_sqlite
                else f"SELECT pg_advisory_xact_lock({_WRITER_LOCK})"
            )
            yield connection

    def migrate(self, lock_file: Path) -> None:
        """Brings the schema up to date; refuses one that a later release wrote."""
        known = sorted(path.name[:4] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))
        # Two first connections would race to switch a new SQLite file to WAL.
        with FileLock(lock_file), self.write() as connection:
            current = None
            if inspect(connection).has_table("alembic_version"):
                current = connection.scalar(text("SELECT version_num FROM alembic_version"))
            if current is not None and current not in known:
                raise ServiceError(
                    "newer-database",
                    f"The database has schema {current}, which a later cukiln wrote.",
                    "Upgrade cukiln on this machine.",
                )
            if current != known[-1]:
                _upgrade(connection)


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
