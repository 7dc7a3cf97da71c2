"""Drops cache entries that are known to be wrong."""

import json
from collections.abc import Iterable
from contextlib import suppress

from sqlalchemy import delete, select

from cukiln.core.actions.action import Result
from cukiln.store.blobs import BlobLostError, BlobStore
from cukiln.store.database import Database, batches
from cukiln.store.tables.caches import action_cache, compile_cache, phase_cache


def evict(database: Database, blobs: BlobStore, results: Iterable[Result]) -> int:
    """Drops each entry that gave these outputs or had a part in them; returns how many."""
    suspects, dropped = set[str](), 0
    for result in results:
        with suppress(BlobLostError):
            calls = json.loads(blobs.get(result.call_keys)) if result.call_keys else ()
            for some in batches(calls):
                with database.write() as connection:
                    theirs = delete(compile_cache).where(compile_cache.c.command_key.in_(some))
                    dropped += connection.execute(theirs).rowcount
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
