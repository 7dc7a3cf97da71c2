"""A build's units in the JSON trace format of Chrome, which Perfetto opens."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import groupby

from cukiln.core.profile.occupancy import Stretch
from cukiln.core.profile.units import Unit, by_phase

Event = dict[str, object]
_OVERVIEW = 1
_MOST_ROWS = 10_000


def trace_events(
    units: Sequence[Unit], path: Sequence[Unit], stretches: Sequence[Stretch]
) -> Iterator[Event]:
    """A process for the whole build, and one for each worker with a thread for each row."""
    yield _named("process", _OVERVIEW, 0, "build")
    yield _named("thread", _OVERVIEW, 1, "critical path")
    yield from (_slice(unit, _OVERVIEW, 1) for unit in path)
    for each in stretches:
        counted = {"ph": "C", "pid": _OVERVIEW, "ts": _microseconds(each.start)}
        yield counted | {"name": "busy", "args": {"slots": each.busy}}
        yield counted | {"name": "memory", "args": {"bytes": each.memory}}
    ordered = sorted(units, key=lambda unit: (unit.worker, unit.start))
    for process, (worker, own) in enumerate(groupby(ordered, lambda u: u.worker), _OVERVIEW + 1):
        yield _named("process", process, 0, worker)
        yield from _in_rows(own, process)


def _in_rows(units: Iterator[Unit], process: int) -> Iterator[Event]:
    """Perfetto drops a slice that overlaps another on its thread."""
    busy, free = list[tuple[float, int]](), list[int]()
    for unit in units:
        while busy and busy[0][0] <= unit.start:
            heapq.heappush(free, heapq.heappop(busy)[1])
        if not free:
            free.append(len(busy) + 1)
            yield _named("thread", process, free[0], "row")
        row = heapq.heappop(free)
        heapq.heappush(busy, (unit.end, row))
        yield _slice(unit, process, row)


def _slice(unit: Unit, process: int, row: int) -> Event:
    facts: Event = {"step": unit.name, "variant": unit.variant, "archs": " ".join(unit.archs)}
    facts |= {"peak_memory": unit.peak_memory, "cpu_seconds": unit.usage and unit.usage.cpu_seconds}
    facts |= {f"{phase}_seconds": round(part, 3) for phase, part in by_phase([unit]).items()}
    start = _microseconds(unit.start)
    return {
        "ph": "X",
        **_place(process, row),
        "name": unit.source or unit.name,
        "cat": unit.kind,
        "ts": start,
        "dur": _microseconds(unit.end) - start,
        "args": {name: value for name, value in facts.items() if value},
    }


def _named(what: str, process: int, row: int, name: str) -> Event:
    return {"ph": "M", "name": f"{what}_name", **_place(process, row), "args": {"name": name}}


def _place(process: int, row: int) -> Event:
    """As in Linux, no two processes have a thread of the same number."""
    return {"pid": process, "tid": process * _MOST_ROWS + row}


def _microseconds(seconds: float) -> int:
    return round(seconds * 1e6)
