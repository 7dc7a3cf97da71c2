"""Drops cache entries that are known to be wrong."""

from collections.abc import Iterable

from sqlalchemy import delete, select

from cukiln.core.actions.action import Result
from cukiln.store.database import Database
from cukiln.store.tables.caches import action_cache, compile_cache, phase_cache


def evict(database: Database, results: Iterable[Result]) -> int:
    """Drops each entry that gave these outputs or shares a phase with them; returns how many."""
    suspects, dropped = set[str](), 0
    for result in results:
        suspects.update(entry.content for entry in result.outputs.values() if entry.size)
        suspects.update(result.step_keys)
    for suspect in suspects:
        for table, names_it in (
            (action_cache, action_cache.c.result.contains(suspect)),
            (compile_cache, compile_cache.c.result.contains(suspect)),
            (phase_cache, phase_cache.c.key == suspect),
        ):
            with database.read() as connection:
                keys = connection.execute(select(*table.primary_key).where(names_it)).all()
            for key in keys:
                with database.write() as connection:
                    dropped += connection.execute(delete(table).filter_by(**key._asdict())).rowcount
    return dropped
