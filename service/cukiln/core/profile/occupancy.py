"""How many slots and how much memory a build's units took up, moment by moment."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from cukiln.core.profile.units import Unit


class Stretch(NamedTuple):
    start: float
    end: float
    busy: float
    """Slots. For several stretches together, their mean."""
    memory: int = 0
    """The sum of the running units' peaks, which need not have come at the same moment."""

    @property
    def seconds(self) -> float:
        return self.end - self.start


def occupancy(units: Sequence[Unit], end: float) -> list[Stretch]:
    """From 0 to `end` without a gap. A compile whose phases ran side by side took several slots."""
    busy, memory = defaultdict[float, float](float, {0: 0, end: 0}), defaultdict[float, int](int)
    for unit in (unit for unit in units if unit.takes_slot and unit.seconds > 0):
        has_phases = unit.usage and unit.usage.phases
        width = max(1, unit.usage.cpu_seconds / unit.seconds) if unit.usage and has_phases else 1
        for moment, sign in ((unit.start, 1), (unit.end, -1)):
            busy[moment] += sign * width
            memory[moment] += sign * unit.peak_memory
    stretches, slots, size = list[Stretch](), 0.0, 0
    for start, stop in pairwise(sorted(busy)):
        slots, size = slots + busy[start], size + memory[start]
        stretches.append(Stretch(start, stop, round(slots, 6), size))
    return stretches


def idle_seconds(stretches: Sequence[Stretch], slots: int) -> float:
    return sum(max(slots - each.busy, 0) * each.seconds for each in stretches)


def lulls(stretches: Sequence[Stretch], slots: int) -> list[Stretch]:
    """The times in which at least half of the slots were idle, the most wasteful first."""
    runs = groupby(stretches, lambda each: each.busy <= slots / 2)
    found = [_joined(list(run)) for is_idle, run in runs if is_idle]
    return sorted(found, key=lambda each: (each.busy - slots) * each.seconds)


def evenly(stretches: Sequence[Stretch], count: int) -> list[Stretch]:
    """The same time in `count` equal stretches, for a chart."""
    if not stretches:
        return []
    width = stretches[-1].end / count
    parts: list[list[Stretch]] = [[] for _ in range(count)]
    for each in stretches:
        for n in range(int(each.start / width), min(int(each.end / width) + 1, count)):
            start, end = max(each.start, n * width), min(each.end, (n + 1) * width)
            parts[n] += [each._replace(start=start, end=end)] if start < end else []
    return [_joined(part) for part in parts if part]


def _joined(run: Sequence[Stretch]) -> Stretch:
    start, end = run[0].start, run[-1].end
    busy = sum(each.busy * each.seconds for each in run) / (end - start)
    return Stretch(start, end, busy, max(each.memory for each in run))
