"""Chooses the next step for a worker: builds take turns, and each gives its longest that fits."""

import time
from collections.abc import Iterator

from sqlalchemy import ColumnElement, Connection, Text, bindparam, exists, func, select, update

from cukiln.app.documents import Place
from cukiln.app.engine import fleet
from cukiln.core.states import ACTIVE, StepState
from cukiln.protocol.messages import Claimant
from cukiln.store import prepared
from cukiln.store.database import Record, is_among
from cukiln.store.tables.builds import builds, steps

STARVED_SECONDS = 10
"""After this long without a turn, a build holds the others back until its step fits."""
AVOID_SECONDS = 20.0
"""A build that avoids some workers goes to any, once it has had nothing running for this long."""


def _listed(parameter: str, column: ColumnElement[str]) -> ColumnElement[bool]:
    """The parameter is one text, with each item in brackets."""
    items = bindparam(parameter, type_=Text)
    return func.replace(items, "[" + column + "]", "") != items


# Every slot asks for each step, so these are made once, with no IN list to write out each time.
_QUEUED = (
    steps.c.state == StepState.QUEUED,
    steps.c.lane == bindparam("its_lane"),
    steps.c.requires.is_(None) | _listed("offers", steps.c.requires),
    ~_listed("installing", steps.c.toolchain),
)
_FITTING = (*_QUEUED, steps.c.memory <= bindparam("free"))
_OF_BUILD = steps.c.build == builds.c.seq
_WAITING_BUILDS = (
    select(*builds.c["seq", "id", "served_at", "created_at", "avoids", "avoids_until"])
    .add_columns(exists().where(_OF_BUILD, *_FITTING).label("fits"))
    .add_columns((builds.c.steps_total - builds.c.steps_settled).label("open_steps"))
    .where(is_among(builds.c.status, ACTIVE), exists().where(_OF_BUILD, *_QUEUED))
    .order_by(builds.c.served_at, builds.c.seq)
)
_THEIRS = steps.c.build == bindparam("of")
_LONGEST = select(steps.c.name).where(_THEIRS, *_FITTING).order_by(steps.c.cost.desc()).limit(1)
_START_LONGEST = (
    update(steps)
    .where(_THEIRS, steps.c.name == _LONGEST.correlate(None).scalar_subquery())
    .values(state=StepState.RUNNING)
    .returning(*steps.c["name", "run", "memory", "spec", "reuse"])
)


def builds_in_turn(connection: Connection, claimant: Claimant) -> Iterator[Record]:
    """Those that have a step for this worker, the one that has waited longest first."""
    for build in prepared.run(connection, _WAITING_BUILDS, _asked(claimant)):
        if _is_left_to_others(connection, build, claimant):
            continue
        if build.fits:
            yield build
        elif time.time() - max(build.served_at, build.created_at) > STARVED_SECONDS:
            return


def start_longest(connection: Connection, seq: int, claimant: Claimant) -> Record | None:
    """The transaction must hold the build."""
    return next(
        iter(prepared.run(connection, _START_LONGEST, _asked(claimant) | {"of": seq})), None
    )


def _asked(claimant: Claimant) -> dict[str, object]:
    lists = {"offers": claimant.offers, "installing": claimant.installing}
    joined = {name: "".join(f"[{each}]" for each in items) for name, items in lists.items()}
    return {"its_lane": claimant.lane, "free": claimant.free_memory, **joined}


def is_outranked(connection: Connection, build: Record, claimant: Claimant) -> bool:
    """Whether the build would rather have another worker that is alive.

    A rebuild proves most on another executor than made the build, or else on another worker.
    """
    if build.avoids_until is None:
        return False
    avoided = Place.model_validate_json(build.avoids)
    rank = {
        row.name: (row.executor not in avoided.executors, row.name not in avoided.workers)
        for row in fleet.live_rows(connection)
        if row.executor != "none"
    }
    return claimant.worker in rank and rank[claimant.worker] < max(rank.values())


def _is_left_to_others(connection: Connection, build: Record, claimant: Claimant) -> bool:
    if not is_outranked(connection, build, claimant):
        return False
    running = exists().where(steps.c.build == build.seq, steps.c.state == StepState.RUNNING)
    return bool(build.avoids_until > time.time() or connection.scalar(select(running)))
