"""The second level of cache: the same command, on any tree that looks the same to it."""

import json
import time
from collections.abc import Iterable
from functools import lru_cache

from sqlalchemy import Connection, bindparam, delete, select

from cukiln.core.actions import why
from cukiln.core.actions.action import Action, Result
from cukiln.core.actions.reads import Reads, part_seen
from cukiln.core.sources.pages import PagedTree
from cukiln.store.blobs import BlobLostError, BlobStore
from cukiln.store.database import Database, batches, upsert
from cukiln.store.tables.caches import compile_cache

MOST_ENTRIES = 16
"""For each command. Older versions of the sources are still served by the phase cache."""
_SAME_COMMAND = compile_cache.c.command_key == bindparam("command")
_NEWEST_FIRST = compile_cache.c.stored_at.desc()
_KEPT = select(compile_cache.c.reads_key).where(_SAME_COMMAND).order_by(_NEWEST_FIRST)
_DROP_OLDEST = delete(compile_cache).where(
    _SAME_COMMAND, compile_cache.c.reads_key.not_in(_KEPT.limit(MOST_ENTRIES))
)
_ENTRIES = (
    select(compile_cache)
    .where(compile_cache.c.command_key.in_(bindparam("commands")))
    .order_by(_NEWEST_FIRST)
)


def remember(connection: Connection, command_key: str, reads_key: str, result: str) -> None:
    row = {"command_key": command_key, "reads_key": reads_key, "result": result}
    upsert(connection, compile_cache, [row | {"stored_at": time.time()}])


def trim(database: Database, command_keys: Iterable[str]) -> None:
    for key in command_keys:
        with database.write() as connection:
            connection.execute(_DROP_OLDEST, {"command": key})


def repeatable(blobs: BlobStore, action: Action, result: Result) -> Action | None:
    """A finished compile, on a tree that is still stored. None if there is no such tree.

    Of a driver's snapshot, collection keeps only the files that the compile read.
    """
    reads = result.reads
    try:
        tree = blobs.tree(action.tree)
        if not (isinstance(tree, PagedTree) and tree.is_snapshot):
            return action
        if reads is None:
            return None if blobs.missing(tree.blobs) else action
        seen = part_seen(tree, [*reads.own, *_read_common(blobs, reads.common)])
        return action.changed(tree=blobs.put_tree(seen))
    except BlobLostError:
        return None


class Lookup:
    """`hits` holds results by action key, and `changes` what is no longer as a miss read it."""

    def __init__(self, connection: Connection, blobs: BlobStore, actions: Iterable[Action]) -> None:
        self.hits: dict[str, Result] = {}
        self.changes: dict[str, list[str]] = {}
        self._blobs = blobs
        self._common_changes: dict[tuple[str, str], list[str]] = {}
        self._fitting: dict[str, Result] = {}
        compiles = {action.key: action for action in actions if action.policy.cached_by_reads}
        stored: dict[str, list[str]] = {}
        for batch in batches({action.command_key for action in compiles.values()}):
            for row in connection.execute(_ENTRIES, {"commands": batch}):
                stored.setdefault(row.command_key, []).append(row.result)
        self.overfull = [key for key, entries in stored.items() if len(entries) > MOST_ENTRIES]
        for action in compiles.values():
            self._try(action, map(Result.model_validate_json, stored.get(action.command_key, ())))
        lost = blobs.lost({digest for result in self._fitting.values() for digest in result.blobs})
        for key, result in self._fitting.items():
            if lost.isdisjoint(result.blobs):
                self.hits[key] = result
            else:
                self.changes.setdefault(key, ["its stored result was lost"])

    def _try(self, action: Action, newest_first: Iterable[Result]) -> None:
        for result in newest_first:
            if not result.can_serve(action):
                continue
            try:
                changes = self._changes(result.reads, action.tree) if result.reads else ["?"]
            except BlobLostError:
                continue
            if not changes:
                self._fitting[action.key] = result
                return
            self.changes.setdefault(action.key, changes)

    def _changes(self, reads: Reads, digest: str) -> list[str]:
        tree = self._blobs.tree(digest)
        if (digest, reads.common) not in self._common_changes:
            changes = why.changed_reads(_read_common(self._blobs, reads.common), tree)
            self._common_changes[digest, reads.common] = changes
        return why.changed_reads(reads.own, tree) + self._common_changes[digest, reads.common]


@lru_cache(maxsize=64)
def _read_common(blobs: BlobStore, digest: str) -> dict[str, str]:
    observed: dict[str, str] = json.loads(blobs.get(digest))
    return observed
