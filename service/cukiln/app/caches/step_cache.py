"""The third level of cache: the outputs of one of nvcc's own steps, by the key of its inputs."""

import time
from collections.abc import Mapping

from pydantic import BaseModel
from sqlalchemy import select

from cukiln.app.service import Service
from cukiln.store.database import upsert
from cukiln.store.tables.caches import step_cache


class StepEntry(BaseModel):
    outputs: dict[str, str]
    """Digests by role."""
    log: str | None
    stdout_bytes: int | None = None
    """How much of the log's start was stdout. The rest was stderr."""


def look_up(service: Service, key: str) -> StepEntry | None:
    with service.database.read() as connection:
        entry = connection.scalar(select(step_cache.c.entry).where(step_cache.c.key == key))
    return StepEntry.model_validate_json(entry) if entry else None


def remember(service: Service, entries: Mapping[str, StepEntry]) -> None:
    rows = [
        {"key": key, "entry": entry.model_dump_json(), "stored_at": time.time()}
        for key, entry in entries.items()
    ]
    if rows:
        with service.database.write() as connection:
            upsert(connection, step_cache, rows)
