"""The third level of cache: the outputs of one of nvcc's own phases, by the key of its inputs."""

import time
from collections.abc import Mapping

from sqlalchemy import select

from cukiln.app.service import Service
from cukiln.protocol.messages import PhaseEntry
from cukiln.store.database import upsert
from cukiln.store.tables.caches import phase_cache


def look_up(service: Service, key: str) -> PhaseEntry | None:
    with service.database.read() as connection:
        entry = connection.scalar(select(phase_cache.c.entry).where(phase_cache.c.key == key))
    return PhaseEntry.model_validate_json(entry) if entry else None


def remember(service: Service, entries: Mapping[str, PhaseEntry]) -> None:
    rows = [
        {"key": key, "entry": entry.model_dump_json(), "stored_at": time.time()}
        for key, entry in entries.items()
    ]
    if rows:
        with service.database.write() as connection:
            upsert(connection, phase_cache, rows)
