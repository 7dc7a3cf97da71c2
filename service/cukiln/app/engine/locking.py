"""Transactions that change builds. On PostgreSQL each locks only the builds that it touches.

Whoever changes a run holds every build that waits for it, except that a build may join or leave a
run by holding itself and the run. No two transactions wait for each other, because each takes
its locks in one order: builds by their number, then runs by theirs. One that finds out too late
which builds it needs does not wait for them, but starts again.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import TypeVar

from sqlalchemy import Connection, bindparam, select

from cukiln.app.engine.ledger import STATE_COLUMNS, BuildState, Ledger
from cukiln.core.states import ACTIVE
from cukiln.store import prepared
from cukiln.store.database import Database, RaceLostError, limit_lock_wait
from cukiln.store.tables.builds import builds

_STATE = select(*STATE_COLUMNS).where(builds.c.seq == bindparam("seq"))
_LOCK = {wait: _STATE.with_for_update(key_share=True, skip_locked=not wait) for wait in (0, 1)}
_Value = TypeVar("_Value")


class BusyError(Exception):
    """The transaction must start again, and wait for these builds first."""

    def __init__(self, seqs: Collection[int]) -> None:
        self.seqs = seqs


class Ledgers(dict[int, Ledger]):
    """The builds that a transaction holds, by number. One that no longer exists is left out."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def lock(self, seq: int, *, wait: bool) -> Ledger | None:
        if seq not in self and (rows := prepared.run(self.connection, _LOCK[wait], {"seq": seq})):
            self[seq] = Ledger(self.connection, seq, BuildState(*rows[0]))
        return self.get(seq)

    def require(self, seqs: Collection[int]) -> list[Ledger]:
        if not all(self.lock(seq, wait=False) for seq in seqs):
            raise BusyError(seqs)
        return [self[seq] for seq in seqs]


@contextmanager
def editing(connection: Connection, *seqs: int) -> Iterator[Ledgers]:
    """Waits for these builds, and saves them at the end."""
    ledgers = Ledgers(connection)
    for seq in sorted(seqs):
        ledgers.lock(seq, wait=True)
    yield ledgers
    for ledger in ledgers.values():
        ledger.save()


def transact(
    database: Database,
    seqs: Collection[int],
    work: Callable[[Ledgers], _Value],
    wait_seconds: float | None = None,
) -> _Value:
    """Runs `work` holding these builds, and again if it needs more that were not to be had."""
    while True:
        try:
            with database.write() as connection:
                if wait_seconds and seqs:
                    limit_lock_wait(connection, wait_seconds)
                with editing(connection, *seqs) as ledgers:
                    return work(ledgers)
        except BusyError as busy:
            seqs = busy.seqs


def commit_to(
    database: Database, seq: int, revision: int, work: Callable[[Ledger], object]
) -> None:
    """Raises RaceLostError unless the build is under way, and at the revision that was read."""
    with database.write() as connection, editing(connection, seq) as ledgers:
        ledger = ledgers.get(seq)
        if not (ledger and ledger.state.is_active and ledger.state.revision == revision):
            raise RaceLostError
        work(ledger)


def revise_active_builds(database: Database) -> None:
    """Once this returns, nothing that was read before the call can be committed to a build."""
    with database.read() as connection:
        active = connection.scalars(select(builds.c.seq).where(builds.c.status.in_(ACTIVE))).all()
    for seq in active:
        with database.write() as connection, editing(connection, seq) as ledgers:
            for ledger in ledgers.values():
                ledger.state.revision += 1
