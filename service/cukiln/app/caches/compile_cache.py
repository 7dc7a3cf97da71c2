"""The second level of cache: the same command, on any tree that looks the same to it."""

import json
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, lru_cache, partial

from sqlalchemy import Connection, bindparam, delete, select

from cukiln.core.actions import why
from cukiln.core.actions.action import Action, Result
from cukiln.core.actions.reads import Reads, observe, part_seen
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


def entries(connection: Connection, command_keys: Iterable[str]) -> dict[str, list[str]]:
    """Each command's encoded results, the newest first."""
    stored: dict[str, list[str]] = {}
    for batch in batches(set(command_keys)):
        for row in connection.execute(_ENTRIES, {"commands": batch}):
            stored.setdefault(row.command_key, []).append(row.result)
    return stored


def remember_all(database: Database, results: Iterable[tuple[str, Result]]) -> None:
    """Takes each result with its command's key."""
    rows = sorted(
        (key, result.reads.key, result.model_dump_json(exclude_defaults=True))
        for key, result in results
        if result.reads
    )
    for batch in batches(rows, 200):
        with database.write() as connection:
            for row in batch:
                remember(connection, *row)
                connection.execute(_DROP_OLDEST, {"command": row[0]})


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
    """`hits` holds results by action key, and `changes` explains a miss."""

    def __init__(self, connection: Connection, blobs: BlobStore, actions: Iterable[Action]) -> None:
        self.hits: dict[str, Result] = {}
        self._lost: set[str] = set()
        self._unfitting: dict[str, list[Reads]] = {}
        self._blobs = blobs
        self._common_changes: dict[tuple[str, str], list[str]] = {}
        self._observers: dict[str, Callable[[str], str]] = {}
        self._fitting: dict[str, Result] = {}
        compiles = {action.key: action for action in actions if action.policy.cached_by_reads}
        stored = entries(connection, (action.command_key for action in compiles.values()))
        self.overfull = [key for key, results in stored.items() if len(results) > MOST_ENTRIES]
        for action in compiles.values():
            self._try(action, map(Result.model_validate_json, stored.get(action.command_key, ())))
        lost = blobs.lost({digest for result in self._fitting.values() for digest in result.blobs})
        for key, result in self._fitting.items():
            if lost.isdisjoint(result.blobs):
                self.hits[key] = result
            else:
                self._lost.add(key)

    def changes(self, action: Action, earlier_tree: str) -> list[str]:
        """What is no longer as this command read it in that tree, which is its own project's.

        Other projects may have run the same command, on files that explain nothing here.
        """
        if action.key in self._lost:
            return [why.LOST]
        for reads in self._unfitting.get(action.key, ()):
            # With that tree collected, the newest is the best guess.
            with suppress(BlobLostError):
                if self._changes(reads, earlier_tree):
                    continue
            return self._changes(reads, action.tree)
        return []

    def _try(self, action: Action, newest_first: Iterable[Result]) -> None:
        for result in newest_first:
            if not (result.reads and result.can_serve(action)):
                continue
            try:
                changes = self._changes(result.reads, action.tree)
            except BlobLostError:
                continue
            if not changes:
                self._fitting[action.key] = result
                return
            self._unfitting.setdefault(action.key, []).append(result.reads)

    def _changes(self, reads: Reads, digest: str) -> list[str]:
        tree = self._blobs.tree(digest)
        # Most of a project's compiles look at the same paths.
        now = self._observers.setdefault(digest, cache(partial(observe, tree)))
        if (digest, reads.common) not in self._common_changes:
            changes = why.changed_reads(_read_common(self._blobs, reads.common), now)
            self._common_changes[digest, reads.common] = changes
        changes = why.changed_reads(reads.own, now) + self._common_changes[digest, reads.common]
        return changes or why.changed_shape(reads, tree)


@lru_cache(maxsize=64)
def _read_common(blobs: BlobStore, digest: str) -> dict[str, str]:
    observed: dict[str, str] = json.loads(blobs.get(digest))
    return observed
