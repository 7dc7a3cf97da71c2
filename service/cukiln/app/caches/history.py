"""The last run of each piece of work: what it cost, and what has changed since."""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, partial

from sqlalchemy import Connection, bindparam, select

from cukiln.app.caches.compile_cache import Lookup
from cukiln.core.actions import why
from cukiln.core.actions.action import Action, Result
from cukiln.core.actions.memory import ASSUMED_MEMORY, expected_memory
from cukiln.core.digest import key_of
from cukiln.core.plan.steps import Step
from cukiln.core.request import Request
from cukiln.store.blobs import BlobLostError, BlobStore
from cukiln.store.database import batches, upsert
from cukiln.store.tables.caches import history

ASSUMED_SECONDS = 5.0
_ROWS = select(history).where(history.c.identity.in_(bindparam("identities")))


@dataclass(frozen=True)
class Forecast:
    seconds: float
    memory: int
    why: str


def identity_of(request: Request, step: Step) -> str:
    # A repository's branches and pull requests each have a source name of their own.
    project = request.git.url if request.git else request.source_name
    work = step.source or step.name.removeprefix(f"{step.variant}/")
    kinds = [posixpath.splitext(output)[1] for output in step.action.outputs]
    return key_of(project, work, step.archs, kinds)


def record(connection: Connection, identity: str, action: str, result: Result) -> None:
    row = {"identity": identity, "action": action}
    cost = {"seconds": result.seconds, "peak_memory": result.peak_memory}
    # A run that the phase cache served says nothing of what a real one costs.
    if result.compiled == ():
        known = connection.execute(_ROWS, {"identities": [identity]}).first()
        cost["seconds"] = known.seconds if known else ASSUMED_SECONDS
        cost["peak_memory"] = known.peak_memory if known else ASSUMED_MEMORY
    upsert(connection, history, [row | cost])


def last_action(connection: Connection, identity: str) -> Action | None:
    last = connection.execute(_ROWS, {"identities": [identity]}).first()
    return Action.model_validate_json(last.action) if last else None


class History:
    def __init__(self, connection: Connection, blobs: BlobStore, identities: Iterable[str]) -> None:
        self._blobs = blobs
        self._tree_changes: dict[tuple[str, str], list[str]] = {}
        self._share_nothing = cache(partial(_share_nothing, blobs))
        self._rows = {
            row.identity: row
            for batch in batches(set(identities))
            for row in connection.execute(_ROWS, {"identities": batch})
        }

    def forecast(self, identity: str, step: Step, action: Action, by_reads: Lookup) -> Forecast:
        if (last := self._rows.get(identity)) is None:
            first = f"first built for {', '.join(step.archs)}" if step.archs else "first run"
            seconds = ASSUMED_SECONDS * max(len(step.archs), 1)
            return Forecast(seconds, ASSUMED_MEMORY, step.why or first)
        before = Action.model_validate_json(last.action)
        changes = [step.why] if step.why else by_reads.changes(action, before.tree)
        if changes == [why.RESHAPED]:
            changes = self._files(before, action) or changes
        changes = changes or why.changed_command(before, action) or self._files(before, action)
        if why.names_a_gone_file(changes) and self._share_nothing(before.tree, action.tree):
            # Probably another project of the same name, such as `src`.
            changes = [why.STRANGE]
        reason = why.in_a_line(changes) or why.LOST
        return Forecast(last.seconds, expected_memory(last.peak_memory), reason)

    def _files(self, before: Action, now: Action) -> list[str]:
        pair = (before.tree, now.tree)
        if pair not in self._tree_changes:
            try:
                self._tree_changes[pair] = why.changed_files(*map(self._blobs.tree, pair))
            except BlobLostError:
                self._tree_changes[pair] = ["its inputs changed"]
        return self._tree_changes[pair]


def _share_nothing(blobs: BlobStore, before: str, now: str) -> bool:
    try:
        old, new = blobs.tree(before), blobs.tree(now)
        return not any(entry.is_file and old.get(path) == entry for path, entry in new.items())
    except BlobLostError:
        return False
