"""Chooses the next step for a worker: builds take turns, and each gives its longest that fits."""

import time
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, or_, select

from cukiln.app.work.placement import left_to_others
from cukiln.core.states import ACTIVE, StepState
from cukiln.store.database import Record
from cukiln.store.tables.builds import builds, steps

ALONE = 1 << 62
"""The memory that a step asks for when it must have a worker to itself."""
PATIENCE_SECONDS = 10
"""After this long without a turn, a build holds the others back until its step fits."""

# Made once: every idle slot asks several times a second.
_QUEUED = select(steps.c.build, steps.c.name, steps.c.run, steps.c.memory).where(
    steps.c.state == StepState.QUEUED,
    steps.c.lane == bindparam("lane"),
    or_(steps.c.requires.is_(None), steps.c.requires.in_(bindparam("offers", expanding=True))),
)
_WAITING_BUILDS = (
    select(builds.c.seq, builds.c.served_at, builds.c.created_at)
    .where(builds.c.status.in_(ACTIVE), _QUEUED.where(steps.c.build == builds.c.seq).exists())
    .order_by(builds.c.served_at, builds.c.seq)
)
_LONGEST_FITTING = (
    _QUEUED.where(steps.c.build == bindparam("build"), steps.c.memory <= bindparam("free"))
    .order_by(steps.c.cost.desc())
    .limit(1)
)


@dataclass(frozen=True)
class Claimant:
    worker: str
    executor: str
    lane: str
    free_memory: int = ALONE
    """ALONE when the worker is idle, so that even a step larger than it is tried."""
    offers: frozenset[str] = frozenset()
    """What it has of the things that a step may require."""


def best_step(connection: Connection, claimant: Claimant) -> Record | None:
    asked = {"lane": claimant.lane, "offers": [*claimant.offers], "free": claimant.free_memory}
    waiting = connection.execute(_WAITING_BUILDS, asked).all()
    is_steered = waiting and claimant.lane != "gpu"
    left = left_to_others(connection, claimant.worker) if is_steered else set()
    for build in waiting:
        if build.seq in left:
            continue
        if step := connection.execute(_LONGEST_FITTING, asked | {"build": build.seq}).first():
            return step
        if time.time() - max(build.served_at, build.created_at) > PATIENCE_SECONDS:
            break
    return None
