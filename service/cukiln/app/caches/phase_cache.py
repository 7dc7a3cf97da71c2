"""The third level of cache: the outputs of one of nvcc's own phases, by the key of its inputs."""

import time
from collections.abc import Collection, Mapping

from sqlalchemy import bindparam, select

from cukiln.app.service import Service
from cukiln.protocol.messages import PhaseEntry
from cukiln.store.database import upsert
from cukiln.store.tables.caches import phase_cache

_ENTRIES = select(phase_cache).where(phase_cache.c.key.in_(bindparam("keys")))


def look_up(service: Service, keys: Collection[str]) -> dict[str, PhaseEntry]:
    with service.database.read() as connection:
        rows = connection.execute(_ENTRIES, {"keys": list(keys)}).all()
    return {row.key: PhaseEntry.model_validate_json(row.entry) for row in rows}


def remember(service: Service, entries: Mapping[str, PhaseEntry]) -> None:
    rows = [
        {"key": key, "entry": entry.model_dump_json(), "stored_at": time.time()}
        for key, entry in entries.items()
    ]
    if rows:
        with service.database.write() as connection:
            upsert(connection, phase_cache, rows)
