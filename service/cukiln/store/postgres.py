"""What makes PostgreSQL behave as SQLite does: one writer at a time, and any text."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.types.string import StrDumperUnknown
from sqlalchemy import URL, Connection, Engine, create_engine, event

SILENT_SECONDS = 10
"""The server ends a write transaction whose process has been silent for this long."""
_WRITER_LOCK = 0x63756B696C6E
_NOTICE_A_DEAD_SERVER = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "3",
    "keepalives_count": "3",
    "tcp_user_timeout": "20000",
}


def open_engine(location: URL) -> Engine:
    location = location.set(drivername="postgresql+psycopg")
    location = location.set(query=_NOTICE_A_DEAD_SERVER | dict(location.query))
    engine = create_engine(
        location, pool_size=4, max_overflow=12, pool_pre_ping=True, client_encoding="utf8"
    )

    @event.listens_for(engine, "connect")
    def prepare(connection: psycopg.Connection[Any], _record: object) -> None:
        connection.adapters.register_dumper(str, _TextWithoutNul)

    return engine


class WriterLock:
    """All processes wait for its holder, so one that is frozen or cut off must lose it."""

    def __init__(self) -> None:
        self._holder: psycopg.Connection[Any] | None = None
        self._changing = threading.Lock()
        threading.Thread(target=self._show_life, name="writer-lock", daemon=True).start()

    @contextmanager
    def held(self, connection: Connection) -> Iterator[None]:
        """Until the connection's transaction ends."""
        connection.exec_driver_sql(
            f"SELECT set_config('idle_in_transaction_session_timeout', '{SILENT_SECONDS}s', true),"
            f" pg_advisory_xact_lock({_WRITER_LOCK})"
        )
        self._holder = connection.connection.driver_connection
        try:
            yield
        finally:
            with self._changing:
                self._holder = None

    def _show_life(self) -> None:
        while True:
            time.sleep(SILENT_SECONDS / 5)
            with self._changing, suppress(psycopg.Error):
                if self._holder:
                    self._holder.execute("SELECT 1", prepare=False)


class _TextWithoutNul(StrDumperUnknown):
    def dump(self, obj: str) -> Buffer | None:
        return obj.replace("\0", "\ufffd").encode(errors="replace")
