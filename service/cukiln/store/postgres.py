"""Connections to PostgreSQL that notice a dead server, and take any text as SQLite does."""

import os
from pathlib import Path
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.types.string import StrDumperUnknown
from sqlalchemy import URL, Engine, create_engine, event

from cukiln.network.trust import authorities_file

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
    location = location.set(query=_NOTICE_A_DEAD_SERVER | _trust(location) | dict(location.query))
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


def _trust(location: URL) -> dict[str, str]:
    """libpq reads no system's store by default. With one, only a check of the name is safe."""
    if location.query.get("sslmode", os.environ.get("PGSSLMODE")) != "verify-full":
        return {}
    if "PGSSLROOTCERT" in os.environ or (Path.home() / ".postgresql/root.crt").exists():
        return {}
    return {"sslrootcert": authorities_file()}


class _TextWithoutNul(StrDumperUnknown):
    def dump(self, obj: str) -> Buffer | None:
        return obj.replace("\0", "\ufffd").encode(errors="replace")
