"""The rows that collection prunes: cache entries, and what is remembered about blobs and runs."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, Table, delete, select

from cukiln.app.caches import likenesses
from cukiln.core.actions.action import Action, Result
from cukiln.core.sources.pages import POINTER
from cukiln.core.states import RunState
from cukiln.protocol.messages import PhaseEntry
from cukiln.store.database import Database, batches
from cukiln.store.tables.builds import runs, steps
from cukiln.store.tables.caches import (
    action_cache,
    added_packages,
    compile_cache,
    history,
    phase_cache,
)
from cukiln.store.tables.kernels import readings


class CacheEntry(NamedTuple):
    stored_at: float
    table: Table
    key: dict[str, str]
    blobs: list[str]


def cache_entries(connection: Connection) -> Iterator[CacheEntry]:
    for table in (action_cache, compile_cache, phase_cache):
        for row in connection.execute(select(table).execution_options(yield_per=1000)):
            if table is phase_cache:
                entry = PhaseEntry.model_validate_json(row.entry)
                named = [*entry.outputs.values(), entry.log]
            else:
                result = Result.model_validate_json(row.result)
                named = [*result.blobs, result.reads.common if result.reads else None]
            key = {column.name: getattr(row, column.name) for column in table.primary_key}
            yield CacheEntry(row.stored_at, table, key, list(filter(None, named)))


def delete_entries(database: Database, entries: Sequence[CacheEntry]) -> None:
    # In the order in which workers write them, so that neither waits for the other's rows.
    ordered = sorted(entries, key=lambda entry: (entry.table.name, *entry.key.values()))
    for batch in batches(ordered, 200):
        with database.write() as connection:
            for entry in batch:
                # One that was stored again meanwhile stays.
                same = delete(entry.table).filter_by(stored_at=entry.stored_at, **entry.key)
                connection.execute(same)


def delete_leftovers(database: Database, was_removed: Callable[[str], bool]) -> None:
    """Runs that no build has, and what is known about blobs that are gone."""

    def is_gone(digest: str) -> bool:
        return was_removed(digest) or was_removed(digest + POINTER)

    with database.read() as connection:
        wanted = select(steps.c.run).where(steps.c.run == runs.c.id).exists()
        ended = runs.c.state.not_in((RunState.READY, RunState.LEASED))
        lasts = connection.execute(select(history.c.identity, history.c.action))
        added = connection.execute(select(added_packages)).all()
        removable = {
            history.c.identity: [
                last.identity
                for last in lasts
                if is_gone(Action.model_validate_json(last.action).tree)
            ],
            added_packages.c.project: [row.project for row in added if is_gone(row.source)],
            runs.c.id: connection.scalars(select(runs.c.id).where(ended, ~wanted)).all(),
            readings.c.digest: list(filter(is_gone, connection.scalars(select(readings.c.digest)))),
        }
    likenesses.drop_unusable(database)
    for column, keys in removable.items():
        for batch in batches(keys):
            with database.write() as connection:
                connection.execute(delete(column.table).where(column.in_(batch)))
