"""Sums up the trace that nvcc writes with --fdevice-time-trace. Its events nest by their times."""

import json
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from cukiln.core.sandbox import SOURCES

FIRST_NVCC = (12, 8)
"""The first version that has the option."""
_OF_A_FUNCTION = ("Generating Function IR", "OptFunction", "Optimizing compilation unit")


@dataclass
class Sum:
    count: int = 0
    microseconds: int = 0
    own_microseconds: int = 0


class Sums(NamedTuple):
    phases: dict[str, Sum]
    headers: dict[str, Sum]
    templates: dict[str, Sum]
    functions: dict[str, Sum]
    """By their mangled names."""


class _Event(NamedTuple):
    row: str
    start: int
    end: int
    kind: str
    detail: str


def sum_up(trace: bytes) -> Sums:
    """Raises ValueError for anything but such a trace."""
    try:
        events = [
            _Event(
                f"{each['pid']} {each.get('tid')}",
                int(each["ts"]),
                int(each["ts"]) + int(each["dur"]),
                str(each["name"]),
                str(next(iter(each.get("args", {}).values()), "")),
            )
            for each in json.loads(trace.decode(errors="replace"), strict=False)["traceEvents"]
            if each.get("ph") == "X"
        ]
    except (AttributeError, KeyError, OverflowError, RecursionError, TypeError) as error:
        raise ValueError(f"an event has an unknown form: {error!r}") from error
    events.sort(key=lambda each: (each.row, each.start, -each.end))
    return Sums(
        _sums(_outermost(events), lambda each: each.kind),
        _sums((each for each in events if each.kind == "Processing Header File"), _header),
        _sums((each for each in events if each.kind.startswith("Instantiating Templ")), _template),
        _sums((each for each in events if each.kind in _OF_A_FUNCTION), lambda each: each.detail),
    )


def _outermost(events: Iterable[_Event]) -> list[_Event]:
    found: list[_Event] = []
    for each in events:
        if not (found and _is_within(each, found[-1])):
            found.append(each)
    return found


def _is_within(inner: _Event, outer: _Event) -> bool:
    return inner.row == outer.row and inner.start < outer.end


def _header(event: _Event) -> str:
    return posixpath.normpath(event.detail).removeprefix(f"{SOURCES}/")


def _template(event: _Event) -> str:
    """nvcc writes `std::vector [std::vector<int>]`."""
    return event.detail.partition(" [")[0]


def _sums(events: Iterable[_Event], name_of: Callable[[_Event], str]) -> dict[str, Sum]:
    sums, depth = defaultdict[str, Sum](Sum), defaultdict[str, int](int)
    around: list[tuple[_Event, str]] = []
    for event in events:
        while around and not _is_within(event, around[-1][0]):
            depth[around.pop()[1]] -= 1
        name, length = name_of(event), event.end - event.start
        sums[name].count += 1
        sums[name].own_microseconds += length
        # A template that instantiates itself has its time only once.
        sums[name].microseconds += 0 if depth[name] else length
        if around:
            sums[around[-1][1]].own_microseconds -= length
        around.append((event, name))
        depth[name] += 1
    return dict(sums)
