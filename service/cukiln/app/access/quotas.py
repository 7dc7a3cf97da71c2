"""What one token may ask for, so that a runaway script leaves room for everyone else."""

import math
import threading
import time

from sqlalchemy import Connection, func, select

from cukiln.core.problems import TooManyError
from cukiln.core.states import ACTIVE
from cukiln.settings import Settings
from cukiln.store.database import lock_name
from cukiln.store.tables.builds import builds

QUEUE_PAUSE_SECONDS = 5
_MINUTE = 60


class Rates:
    """A token bucket for each API token: it holds a minute's requests, and refills evenly."""

    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._refilled_at: dict[str, float] = {}
        self._lock = threading.Lock()

    def admit(self, token: str) -> None:
        if not self._per_minute:
            return
        with self._lock:
            now = time.monotonic()
            debt = max(self._refilled_at.get(token, now) - now, 0) + _MINUTE / self._per_minute
            if debt <= _MINUTE:
                self._refilled_at[token] = now + debt
                return
        raise TooManyError(
            "too-many-requests",
            f"This token is over its limit of {self._per_minute:,} requests a minute.",
            "Try again shortly, or raise CUKILN_REQUESTS_PER_MINUTE on the service.",
            math.ceil(debt - _MINUTE),
        )


def require_room(connection: Connection, settings: Settings, token: str | None, new: int) -> None:
    """Call it in the transaction that has made the build numbered `new`."""
    if token is None:
        return
    lock_name(connection, f"quota {token}")
    open_steps = func.sum(builds.c.steps_total - builds.c.steps_settled)
    query = select(func.count(), func.coalesce(open_steps, 0))
    unfinished, steps = connection.execute(
        query.where(builds.c.status.in_(ACTIVE), builds.c.token == token, builds.c.seq != new)
    ).one()
    for noun, count, limit in (
        ("builds", unfinished, settings.queued_builds),
        ("steps", steps, settings.queued_steps),
    ):
        if limit and count >= limit:
            raise TooManyError(
                "too-much-queued",
                f"This token has reached its limit of {limit:,} unfinished {noun}.",
                f"Wait, cancel a build, or raise CUKILN_QUEUED_{noun.upper()} on the service.",
                QUEUE_PAUSE_SECONDS,
            )
