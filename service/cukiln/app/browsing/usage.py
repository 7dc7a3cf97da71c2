"""What the service is doing, what it stores, and the compile time that its caches saved."""

import time
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

from sqlalchemy import case, func, select

from cukiln.app.caches.history import ASSUMED_SECONDS
from cukiln.app.service import Service
from cukiln.core.states import Reuse, StepState
from cukiln.store.blobs import BlobStore
from cukiln.store.database import Database, Record
from cukiln.store.json_fields import as_json
from cukiln.store.tables.builds import builds, runs, steps
from cukiln.store.tables.caches import history

DAYS = 7
_SAVINGS_SECONDS = 3600
_LISTING_SECONDS = 300


@dataclass(frozen=True)
class Savings:
    steps: int
    seconds: float


@dataclass(frozen=True)
class Storage:
    blobs: int
    blob_bytes: int


def queue(service: Service) -> Counter[str]:
    """Runs that wait for a worker, by lane."""
    waiting = select(steps.c.lane, func.count(steps.c.run.distinct())).group_by(steps.c.lane)
    active = select(builds.c.seq).where(builds.c.finished_at.is_(None))
    waiting = waiting.where(steps.c.build.in_(active), steps.c.state == StepState.QUEUED)
    with service.database.read() as connection:
        return Counter({row[0]: row[1] for row in connection.execute(waiting)})


def running(service: Service) -> list[Record]:
    """Each running step's `name`, `build`, `lane`, `worker` and `started_at`."""
    query = (
        select(steps.c.name, steps.c.lane, builds.c.id.label("build"))
        .add_columns(runs.c.worker, runs.c.started_at)
        .join(builds, builds.c.seq == steps.c.build)
        .join(runs, runs.c.id == steps.c.run)
        .where(builds.c.finished_at.is_(None), steps.c.state == StepState.RUNNING)
    )
    with service.database.read() as connection:
        return list(connection.execute(query.order_by(runs.c.started_at)))


def savings(service: Service) -> Savings:
    """Of the last days; worked out anew when a build has ended."""
    with service.database.read() as connection:
        latest = connection.scalar(select(func.max(builds.c.finished_at)))
    return _savings(service.database, latest, _period(_SAVINGS_SECONDS))


def storage(service: Service) -> Storage:
    return _storage(service.blobs, _period(_LISTING_SECONDS))


def _period(seconds: int) -> int:
    return int(time.time() // seconds)


@lru_cache(maxsize=1)
def _savings(database: Database, _latest: float | None, _period: int) -> Savings:
    recent = builds.c.finished_at > time.time() - DAYS * 86400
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


@lru_cache(maxsize=1)
def _storage(blobs: BlobStore, _period: int) -> Storage:
    sizes = [listed.size for listed in blobs.listing().values()]
    return Storage(len(sizes), sum(sizes))
