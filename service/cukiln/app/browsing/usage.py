"""What the service is doing, what it stores, and the compile time that its caches saved."""

import time
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from weakref import WeakKeyDictionary

from sqlalchemy import case, func, select

from cukiln.app.caches.history import ASSUMED_SECONDS
from cukiln.app.service import Service
from cukiln.core.limits import DAY_SECONDS
from cukiln.core.states import Reuse, StepState
from cukiln.store.blobs import BlobStore
from cukiln.store.database import Database, Record
from cukiln.store.json_fields import as_json
from cukiln.store.tables.builds import builds, runs, steps
from cukiln.store.tables.caches import history

DAYS = 7
_SAVINGS_SECONDS = 3600
_LISTING_SECONDS = 300
_QUICK_LISTING_SECONDS = 2


@dataclass(frozen=True)
class Savings:
    steps: int
    seconds: float


@dataclass(frozen=True)
class Storage:
    blobs: int
    blob_bytes: int
    counted_at: float
    seconds: float
    """How long the counting took."""


_counted = WeakKeyDictionary[BlobStore, Storage]()


def queue(service: Service) -> Counter[str]:
    """Runs that wait for a worker, by lane."""
    waiting = select(steps.c.lane, func.count(steps.c.run.distinct())).group_by(steps.c.lane)
    active = select(builds.c.seq).where(builds.c.finished_at.is_(None))
    waiting = waiting.where(steps.c.build.in_(active), steps.c.state == StepState.QUEUED)
    with service.database.read() as connection:
        return Counter({row[0]: row[1] for row in connection.execute(waiting)})


def running(service: Service) -> list[Record]:
    """Each run's `lane`, `worker` and `started_at`, and the `name` and `build` of one step.

    Equal steps of several builds share a run.
    """
    query = (
        select(steps.c.run, steps.c.name, steps.c.lane, builds.c.id.label("build"))
        .add_columns(runs.c.worker, runs.c.started_at)
        .join(builds, builds.c.seq == steps.c.build)
        .join(runs, runs.c.id == steps.c.run)
        .where(builds.c.finished_at.is_(None), steps.c.state == StepState.RUNNING)
    )
    with service.database.read() as connection:
        rows = connection.execute(query.order_by(runs.c.started_at, builds.c.seq.desc()))
        return list({row.run: row for row in rows}.values())


def savings(service: Service) -> Savings:
    """Of the last days; worked out anew when a build has ended."""
    return _savings(service.database, _last_ending(service), int(time.time() // _SAVINGS_SECONDS))


def storage(service: Service) -> Storage:
    """Counted anew when a build has ended, unless the store is so large that this is slow."""
    now = time.time()
    if last := _counted.get(service.blobs):
        is_worth_it = (
            last.seconds < _QUICK_LISTING_SECONDS and _last_ending(service) > last.counted_at
        )
        if not is_worth_it and now < last.counted_at + _LISTING_SECONDS:
            return last
    sizes = [listed.size for listed in service.blobs.listing().values()]
    _counted[service.blobs] = Storage(len(sizes), sum(sizes), now, time.time() - now)
    return _counted[service.blobs]


def _last_ending(service: Service) -> float:
    with service.database.read() as connection:
        return connection.scalar(select(func.max(builds.c.finished_at))) or 0


@lru_cache(maxsize=1)
def _savings(database: Database, _latest: float, _period: int) -> Savings:
    recent = builds.c.finished_at > time.time() - DAYS * DAY_SECONDS
    with database.read() as connection:
        # A reused result keeps its first run's seconds, unless the phase cache served it.
        own = as_json(connection, steps.c.result)["seconds"].as_float()
        was_measured = (history.c.seconds > own) & (history.c.seconds != ASSUMED_SECONDS)
        by_steps = case((was_measured, history.c.seconds - own), else_=0)
        saved = func.sum(case((steps.c.reuse == Reuse.STEPS, by_steps), else_=own))
        count, seconds = connection.execute(
            select(func.count(), saved)
            .select_from(steps)
            .join(builds, builds.c.seq == steps.c.build)
            .outerjoin(runs, runs.c.id == steps.c.run)
            .outerjoin(history, history.c.identity == runs.c.identity)
            .where(recent, steps.c.reuse.is_not(None))
        ).one()
    return Savings(count, seconds or 0)
