"""Reads the work that a build really did, from its steps' runs and its drivers' journals."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cukiln.app.builds import views
from cukiln.app.builds.journals import journal_of
from cukiln.app.engine.records import StepRecord
from cukiln.app.service import Service
from cukiln.core.drivers.journal import Journal, JournalCall
from cukiln.core.profile.units import TOOL, Unit
from cukiln.core.request import Request
from cukiln.core.sandbox import SOURCES
from cukiln.core.states import NO_RUN
from cukiln.store.database import Record

_SHORTEST_PAUSE = 0.25
"""A driver that has no call open for less long is only starting the next."""


@dataclass(frozen=True)
class Work:
    seconds: float
    """From the build's creation to its end, or to now."""
    runs: list[Unit]
    """What workers ran. A driver's usage includes all that ran in its own sandbox."""
    in_place: list[Unit]
    """What ran in a driver's sandbox."""
    slots: int
    reused: int
    untimed: int

    @property
    def every(self) -> list[Unit]:
        return [*self.runs, *self.in_place]

    @property
    def units(self) -> list[Unit]:
        """Without the drivers that are there as their parts."""
        split = {unit.driver for unit in self.in_place + self.runs}
        return [unit for unit in self.every if unit.name not in split]


def read_work(service: Service, build: Record) -> Work:
    with service.database.read() as connection:
        rows = connection.execute(views.steps_with_runs(build.seq)).all()
    seconds = max((build.finished_at or time.time()) - build.created_at, 0.001)
    clock = _Clock(build.created_at, seconds)
    # Steps of one build may share a run, which counts once.
    ran = {row.run: row for row in sorted(rows, key=lambda row: row.reuse is None) if _has_run(row)}
    records = [(row, StepRecord(row)) for row in ran.values()]
    runs = {record.name: _of_run(row, record, clock) for row, record in records}
    in_place, fleet, calls = list[Unit](), 0, list[JournalCall]()
    archs = {arch for unit in runs.values() for arch in unit.archs}
    archs.update(Request.model_validate_json(build.request).archs)
    for _, record in records:
        if journal := journal_of(service.blobs, record.result):
            in_place += _of_journal(runs[record.name], journal, runs, clock)
            fleet = max(fleet, journal.slots)
            calls += journal.calls
            runs[record.name].archs = tuple(sorted(archs))
    reused = sum(row.reuse in NO_RUN for row in rows) + sum(c.place == "reused" for c in calls)
    untimed = sum(call.place == "unwatched" and bool(call.argv) for call in calls)
    by_worker = {unit.worker: unit.usage.slots for unit in runs.values() if unit.usage}
    slots = max(fleet, sum(by_worker.values()))
    return Work(seconds, list(runs.values()), in_place, slots, reused, untimed)


@dataclass(frozen=True)
class _Clock:
    created_at: float
    seconds: float

    def __call__(self, moment: float) -> float:
        """A run that was shared may have begun before this build."""
        return min(max(moment - self.created_at, 0), self.seconds)


def _has_run(row: Record) -> bool:
    return bool(row.result and row.worker and row.finished_at)


def _of_run(row: Record, record: StepRecord, clock: _Clock) -> Unit:
    """Without the time in which the worker installed a toolchain, or stored a failure's files."""
    step, result = record.step, record.result
    if result.usage and result.usage.started_at:
        started_at = result.usage.started_at
    else:
        started_at = max(row.finished_at - (result.seconds or math.inf), row.started_at)
    start = clock(started_at)
    return Unit(
        name=step.name,
        kind=step.action.kind,
        variant=step.variant,
        start=start,
        end=clock(min(started_at + (result.seconds or math.inf), row.finished_at)),
        asked=start,
        step=step.name,
        driver=step.parent,
        source=step.source,
        archs=step.archs,
        worker=row.worker,
        usage=result.usage,
        peak_memory=result.peak_memory,
        takes_slot=step.action.lane == "compile",
        has_failed=not result.succeeded,
        needs=[each.step for each in step.inputs],
    )


def _of_journal(driver: Unit, journal: Journal, runs: dict[str, Unit], clock: _Clock) -> list[Unit]:
    """Returns the driver's own parts, and tells its steps when they were asked for."""
    own, makers, names = list[Unit](), dict[str, str](), set(runs)
    for call in journal.calls:
        if call.place == "in-place":
            own.append(unit := _in_place(driver, call, clock))
            # A probe that failed has no label, and may be repeated.
            unit.name += f" ({len(own)})" if unit.name in names else ""
            names.add(unit.name)
        elif call.place == "step" and (found := runs.get(f"{driver.name}@{call.label}")):
            unit = found
            unit.asked = min(clock(call.asked_at), unit.start)
        else:
            continue
        unit.needs = [makers[path] for path in call.inputs if path in makers]
        unit.follows_compiles = call.links and any(path.endswith(".a") for path in call.inputs)
        makers[call.output] = unit.name
    return [*own, *_pauses(driver, journal.calls, clock)]


def _in_place(driver: Unit, call: JournalCall, clock: _Clock) -> Unit:
    is_step = call.label is not None and not driver.has_failed
    name = f"{driver.name}@{call.label or call.output.removeprefix(f'{SOURCES}/')}"
    sources = call.inputs if call.kind == "host-compile" and not call.links else ()
    started_at = call.started_at or call.asked_at
    return Unit(
        name=name,
        kind=call.kind,
        variant=driver.variant,
        start=clock(started_at),
        end=clock(min(started_at + call.seconds, call.ended_at)),
        asked=clock(call.asked_at),
        step=name if is_step else driver.name,
        driver=driver.name,
        source=" ".join(path.removeprefix(f"{SOURCES}/") for path in sources) or None,
        worker=driver.worker,
        usage=call.usage,
        peak_memory=call.peak_memory,
        takes_slot=call.kind != "configure",
    )


def _pauses(driver: Unit, calls: Sequence[JournalCall], clock: _Clock) -> Iterator[Unit]:
    """The times in which the build tool ran something other than a compiler that is watched."""
    spans = sorted((clock(c.asked_at), clock(c.ended_at)) for c in calls if c.place != "unwatched")
    reached, count = driver.start, 0
    for asked, ended in (*spans, (driver.end, driver.end)):
        if asked - reached >= _SHORTEST_PAUSE:
            count += 1
            yield Unit(
                name=f"{driver.name}: other commands ({count})",
                kind=TOOL,
                variant=driver.variant,
                start=reached,
                end=asked,
                asked=reached,
                step=driver.name,
                driver=driver.name,
                worker=driver.worker,
                takes_slot=False,
            )
        reached = max(reached, ended)
