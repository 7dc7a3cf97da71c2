"""The second level of cache: the same command, on any tree that looks the same to it."""

import json
import time
from collections.abc import Iterable, Mapping
from functools import lru_cache

from sqlalchemy import Connection, delete, select

from cukiln.core.actions import why
from cukiln.core.actions.action import Action, Result
from cukiln.core.actions.reads import Reads
from cukiln.core.digest import canonical_json, key_of
from cukiln.store.blobs import BlobLostError, BlobStore
from cukiln.store.database import batches, upsert
from cukiln.store.tables.caches import compile_cache

MOST_ENTRIES = 16
"""For each command. Older versions of the sources are still served by the step cache."""


def store_reads(blobs: BlobStore, observed: Mapping[str, str], stem: str) -> Reads:
    own = {path: seen for path, seen in observed.items() if stem in path.rpartition("/")[2]}
    common = {path: seen for path, seen in observed.items() if path not in own}
    return Reads(own=own, common=blobs.put(canonical_json(common)).digest)


def remember(connection: Connection, action: Action, result: Result) -> None:
    if result.reads is None:
        return
    row = {
        "command_key": action.command_key,
        "reads_key": key_of(result.reads.model_dump()),
        "result": result.model_dump_json(exclude_defaults=True),
        "stored_at": time.time(),
    }
    upsert(connection, compile_cache, [row])
    same_command = compile_cache.c.command_key == action.command_key
    newest = select(compile_cache.c.reads_key).where(same_command)
    newest = newest.order_by(compile_cache.c.stored_at.desc()).limit(MOST_ENTRIES)
    connection.execute(
        delete(compile_cache).where(same_command, compile_cache.c.reads_key.not_in(newest))
    )


class Lookup:
    """`hits` holds results by action key, and `changes` what is no longer as a miss read it."""

    def __init__(self, connection: Connection, blobs: BlobStore, actions: Iterable[Action]) -> None:
        self.hits: dict[str, Result] = {}
        self.changes: dict[str, list[str]] = {}
        self._blobs = blobs
        self._common_changes: dict[tuple[str, str], list[str]] = {}
        self._fitting: dict[str, Result] = {}
        compiles = {action.key: action for action in actions if action.kind == "compile"}
        stored: dict[str, list[str]] = {}
        for batch in batches({action.command_key for action in compiles.values()}):
            rows = select(compile_cache).where(compile_cache.c.command_key.in_(batch))
            for row in connection.execute(rows.order_by(compile_cache.c.stored_at.desc())):
                stored.setdefault(row.command_key, []).append(row.result)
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
