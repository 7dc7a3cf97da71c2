"""Lays the steps that ran out in time, by worker."""

import time
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import func, select

from cukiln.app.service import Service
from cukiln.store.database import Record
from cukiln.store.tables.builds import runs, steps

MOST_BARS = 1000


class Bar(NamedTuple):
    step: str
    state: str
    start: float
    """Seconds since the build was created."""
    seconds: float


@dataclass(frozen=True)
class Timeline:
    seconds: float
    lanes: dict[str, list[list[Bar]]]
    """For each worker, rows of bars that do not overlap."""
    is_cut: bool


def timeline(service: Service, build: Record) -> Timeline:
    """Of a large build, only the longest steps."""
    end = build.finished_at or time.time()
    finish = func.coalesce(runs.c.finished_at, end)
    query = (
        select(steps.c.name, steps.c.state, runs.c.worker, runs.c.started_at, finish.label("end"))
        .join(runs, runs.c.id == steps.c.run)
        .where(steps.c.build == build.seq, runs.c.worker.is_not(None), runs.c.started_at < end)
        .order_by((finish - runs.c.started_at).desc())
    )
    with service.database.read() as connection:
        rows = connection.execute(query.limit(MOST_BARS + 1)).all()
    workers: dict[str, list[list[Bar]]] = {}
    for row in sorted(rows[:MOST_BARS], key=lambda row: (row.worker, row.started_at)):
        # A run that was shared may have begun before this build, or ended after it.
        start = max(row.started_at, build.created_at)
        bar = Bar(row.name, row.state, start - build.created_at, max(min(row.end, end) - start, 0))
        lanes = workers.setdefault(row.worker, [])
        free = next((it for it in lanes if it[-1].start + it[-1].seconds <= bar.start), None)
        if free is None:
            lanes.append([bar])
        else:
            free.append(bar)
    return Timeline(max(end - build.created_at, 0.001), workers, len(rows) > MOST_BARS)
