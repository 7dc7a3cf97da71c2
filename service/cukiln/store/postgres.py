"""Connections to PostgreSQL that notice a dead server, and take any text as SQLite does."""

from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.types.string import StrDumperUnknown
from sqlalchemy import URL, Engine, create_engine, event

SILENT_SECONDS = 10
"""The server ends a write transaction whose process has been silent for this long, so that a
process that is frozen or cut off loses its locks."""
_NOTICE_A_DEAD_SERVER = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "3",
    "keepalives_count": "3",
    "tcp_user_timeout": "20000",
}


def open_engine(location: URL, *, writes: bool, **options: object) -> Engine:
    location = location.set(drivername="postgresql+psycopg")
    location = location.set(query=_NOTICE_A_DEAD_SERVER | dict(location.query))
    level = "READ COMMITTED" if writes else "REPEATABLE READ"
    engine = create_engine(
        location, pool_pre_ping=True, client_encoding="utf8", isolation_level=level, **options
    )

    @event.listens_for(engine, "connect")
    def prepare(connection: psycopg.Connection[Any], _record: object) -> None:
        connection.adapters.register_dumper(str, _TextWithoutNul)
        if writes:
            connection.execute(f"SET idle_in_transaction_session_timeout = '{SILENT_SECONDS}s'")
            connection.commit()

    return engine


class _TextWithoutNul(StrDumperUnknown):
    def dump(self, obj: str) -> Buffer | None:
        return obj.replace("\0", "\ufffd").encode(errors="replace")
