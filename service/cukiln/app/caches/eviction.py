"""Drops cache entries that are known to be wrong."""

from collections.abc import Iterable

from sqlalchemy import Connection, delete

from cukiln.core.actions.action import Result
from cukiln.store.tables.caches import action_cache, compile_cache, step_cache


def evict(connection: Connection, results: Iterable[Result]) -> int:
    """Drops each entry that gave these outputs or shares a step with them; returns how many."""
    suspects, dropped = set[str](), 0
    for result in results:
        suspects.update(entry.content for entry in result.outputs.values() if entry.size)
        suspects.update(result.step_keys)
    for suspect in suspects:
        for statement in (
            delete(action_cache).where(action_cache.c.result.contains(suspect)),
            delete(compile_cache).where(compile_cache.c.result.contains(suspect)),
            delete(step_cache).where(step_cache.c.key == suspect),
        ):
            dropped += connection.execute(statement).rowcount
    return dropped
