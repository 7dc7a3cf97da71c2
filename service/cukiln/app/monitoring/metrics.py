"""The whole service's metrics, read from the database at each scrape."""

import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate
from typing import get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.utils import floatToGoString
from sqlalchemy import Connection, func, select

from cukiln import __version__
from cukiln.app.engine import fleet
from cukiln.app.engine.tallies import BOUNDS
from cukiln.app.service import Service
from cukiln.core.actions.policy import Lane
from cukiln.core.states import ACTIVE, ON_A_RUN, BuildStatus
from cukiln.store.tables.builds import builds, steps
from cukiln.store.tables.monitoring import tallies

_LANES = get_args(Lane)
# Each with its labels, and the values that are shown before they first occur.
_COUNTERS: dict[str, tuple[str, list[str], list[str]]] = {
    "builds_ended": ("Builds that ended", ["status"], [s for s in BuildStatus if s.is_final]),
    "compiles": ("Compiles of builds that ended", ["result"], ["compiled", "reused"]),
    "replay_faults": ("Compiles that failed in cukiln's replay and not in nvcc", [], [""]),
    "http_requests": ("Requests that were answered", ["method", "route", "status"], []),
}
_HISTOGRAMS = {
    "build_seconds": "From a build's submission to its end",
    "build_wait_seconds": "From a build's submission to its first step",
    "http_response_seconds": "Until an answer begins, without requests that ask to wait",
}


class Metrics:
    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        info = GaugeMetricFamily("cukiln_info", "The API's version", labels=["version"])
        info.add_metric([__version__], 1)
        with self._service.database.read() as connection:
            return iter([info, *_builds(connection), *_work(connection), *_tallied(connection)])


def _builds(connection: Connection) -> Iterator[Metric]:
    by_status = select(builds.c.status, func.count()).group_by(builds.c.status)
    counts = {row[0]: row[1] for row in connection.execute(by_status)}
    stored = GaugeMetricFamily("cukiln_builds", "Stored builds", labels=["status"])
    for status in BuildStatus:
        stored.add_metric([status], counts.get(status, 0))
    yield stored
    queued = builds.c.status == BuildStatus.QUEUED
    oldest = connection.scalar(select(func.min(builds.c.created_at)).where(queued))
    age = max(time.time() - oldest, 0) if oldest else 0
    yield GaugeMetricFamily("cukiln_oldest_queued_seconds", "The oldest queued build's age", age)


def _work(connection: Connection) -> Iterator[Metric]:
    active = select(builds.c.seq).where(builds.c.status.in_(ACTIVE))
    rows = connection.execute(
        select(steps.c.lane, steps.c.state, func.count())
        .where(steps.c.build.in_(active), steps.c.state.in_(ON_A_RUN))
        .group_by(steps.c.lane, steps.c.state)
    )
    counts = {(lane, str(state)): 0 for lane in _LANES for state in ON_A_RUN}
    counts |= {(lane, state): count for lane, state, count in rows}
    work = GaugeMetricFamily("cukiln_steps", "Steps that need a worker", labels=["lane", "state"])
    for labels, count in counts.items():
        work.add_metric(labels, count)
    yield work
    live = fleet.live_rows(connection)
    yield GaugeMetricFamily("cukiln_workers", "Workers that are alive", len(live))
    yield GaugeMetricFamily("cukiln_slots", "Their compile slots", sum(row.jobs for row in live))


def _tallied(connection: Connection) -> Iterator[Metric]:
    amounts = defaultdict[str, dict[str, float]](dict)
    for name, labels, amount in connection.execute(select(tallies)):
        amounts[name][labels] = amount
    for name, (meaning, label_names, expected) in _COUNTERS.items():
        counter = CounterMetricFamily(f"cukiln_{name}", meaning, labels=label_names)
        for labels, amount in sorted(
            (dict.fromkeys(map(str, expected), 0.0) | amounts[name]).items()
        ):
            counter.add_metric(labels.split(" ") if labels else [], amount)
        yield counter
    for name, meaning in _HISTOGRAMS.items():
        bounds = BOUNDS[name]
        counts = accumulate(amounts[name].get(str(bound), 0) for bound in bounds)
        buckets = list(zip(map(floatToGoString, bounds), counts, strict=True))
        yield HistogramMetricFamily(f"cukiln_{name}", meaning, buckets, amounts[name].get("sum", 0))
