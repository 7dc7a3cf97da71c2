"""The first level of cache: a result for the same command on the same whole tree."""

import time
from collections.abc import Iterable

from sqlalchemy import Connection, select

from cukiln.core.actions.action import Action, Result
from cukiln.store.blobs import BlobStore
from cukiln.store.database import batches, upsert
from cukiln.store.tables.caches import action_cache


def look_up(
    connection: Connection, blobs: BlobStore, actions: Iterable[Action]
) -> dict[str, Result]:
    """Results by action key. One whose files are missing or damaged is no hit."""
    wanted = {action.key: action for action in actions}
    found: dict[str, Result] = {}
    for batch in batches(wanted):
        rows = connection.execute(select(action_cache).where(action_cache.c.key.in_(batch)))
        found |= {row.key: Result.model_validate_json(row.result) for row in rows}
    found = {key: result for key, result in found.items() if result.can_serve(wanted[key])}
    lost = blobs.lost({digest for result in found.values() for digest in result.blobs})
    return {key: result for key, result in found.items() if lost.isdisjoint(result.blobs)}


def remember(connection: Connection, action: Action, result: Result) -> None:
    encoded = result.model_dump_json(exclude_defaults=True)
    upsert(
        connection, action_cache, [{"key": action.key, "result": encoded, "stored_at": time.time()}]
    )
