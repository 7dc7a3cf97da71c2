"""Keeps leases alive, and takes back those that have run out.

A renewal writes only to the table of heartbeats, so it waits for no build's transaction, and a
slow writer cannot cost a healthy worker its run.
"""

import time
from collections.abc import Collection
from contextlib import suppress
from functools import partial

from sqlalchemy import bindparam, delete, select

from cukiln.app.engine.leases import requeue
from cukiln.app.engine.locking import transact
from cukiln.app.service import Service
from cukiln.core.problems import Problem
from cukiln.core.states import RunState
from cukiln.protocol.messages import Lease
from cukiln.store.database import RaceLostError, upsert
from cukiln.store.tables.builds import runs
from cukiln.store.tables.fleet import heartbeats

_TOKENS = select(runs.c.attempt_token).where(runs.c.id.in_(bindparam("runs")))
_WAIT_SECONDS = 0.25


def renew(service: Service, leases: Collection[Lease]) -> set[str]:
    """Returns the tokens of the leases that were lost."""
    until = time.time() + service.settings.lease_seconds
    with service.database.heartbeats() as connection:
        upsert(connection, heartbeats, [{"token": each.token, "until": until} for each in leases])
    # On PostgreSQL, slow readers may hold all the other connections.
    database = service.database
    with database.read() if database.is_sqlite else database.heartbeats() as connection:
        held = set(connection.scalars(_TOKENS, {"runs": [each.run for each in leases]}))
    return {each.token for each in leases} - held


def requeue_expired(service: Service) -> None:
    now = time.time()
    overdue = select(*runs.c["id", "attempt_token", "worker"]).where(
        runs.c.state == RunState.LEASED, runs.c.lease_until < now
    )
    with service.database.read() as connection:
        suspects = connection.execute(overdue).all()
    with service.database.heartbeats() as connection:
        connection.execute(delete(heartbeats).where(heartbeats.c.until < now))
        alive = set(connection.scalars(select(heartbeats.c.token)))
    for run, token, worker in suspects:
        if token not in alive:
            cause = f"The worker {worker} stopped answering."
            fault = Problem("error", "worker-lost", cause, "See that worker's log.")
            # The next sweep tries again, so that a busy build delays no other's runs.
            with suppress(RaceLostError):
                take_back = partial(requeue, run, token, fault, False)
                transact(service.database, (), take_back, _WAIT_SECONDS)
