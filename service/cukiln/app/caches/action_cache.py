"""The first level of cache: a result for the same command on the same whole tree."""

import time
from collections.abc import Iterable

from sqlalchemy import Connection, bindparam, select

from cukiln.core.actions.action import Action, Result
from cukiln.store.blobs import BlobStore
from cukiln.store.database import batches, upsert
from cukiln.store.tables.caches import action_cache

_ENTRIES = select(action_cache).where(action_cache.c.key.in_(bindparam("keys")))


def look_up(
    connection: Connection, blobs: BlobStore, actions: Iterable[Action]
) -> tuple[dict[str, Result], set[str]]:
    """Results by action key, and the keys of the entries that are no hit, as for a lost file."""
    wanted = {action.key: action for action in actions}
    found: dict[str, Result] = {}
    for batch in batches(wanted):
        rows = connection.execute(_ENTRIES, {"keys": batch})
        found |= {row.key: Result.model_validate_json(row.result) for row in rows}
    lost = blobs.lost({digest for result in found.values() for digest in result.blobs})
    hits = {k: r for k, r in found.items() if r.can_serve(wanted[k]) and lost.isdisjoint(r.blobs)}
    return hits, found.keys() - hits.keys()


def stored(connection: Connection, keys: Iterable[str]) -> list[str]:
    return [key for some in batches(keys) for key in connection.scalars(_ENTRIES, {"keys": some})]


def remember(connection: Connection, key: str, result: str) -> None:
    upsert(connection, action_cache, [{"key": key, "result": result, "stored_at": time.time()}])
