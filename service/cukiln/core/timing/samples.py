"""What one run of a benchmark measured, read from the timer's files."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from cukiln.core.kernels.spelling import identity, is_named
from cukiln.core.problems import CukilnError

MOST_LAUNCHES = 1_000_000
"""The timer writes no more for one process."""
MOST_SUBJECTS = 10_000
_KEPT_QUANTILES = 40
_FINE_TICK, _COARSE_TICKS = 32, (1024, 1000)
"""In nanoseconds. Some GPUs and drivers update their clock only once a microsecond."""
_LAUNCH = re.compile(
    r"(\d{1,9}) ((?:\d{1,10}[x ]){6}\d{1,9}) (\d{1,5}) (\d{1,20}) ([1-9]\d{0,18})\n"
)


class UnreadableTimesError(CukilnError):
    """A run succeeded, but gave no times that can be used."""


class Shape(NamedTuple):
    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared_bytes: int
    """Dynamic."""

    @property
    def threads(self) -> int:
        return math.prod(self.block)

    def __str__(self) -> str:
        """As in CUDA C++."""
        sizes = [str(each[0] if each[1:] == (1, 1) else each) for each in (self.grid, self.block)]
        return f"<<<{', '.join(sizes + [str(self.shared_bytes)] * bool(self.shared_bytes))}>>>"


class Subject(NamedTuple):
    """What is timed: a kernel in one launch shape, or a case of a benchmark's own report."""

    name: str
    shape: Shape | None = None


@dataclass(frozen=True)
class Sample:
    nanoseconds: float
    """The mean of the middle half, so that a cold first launch or a stall does not skew it."""
    count: int
    quantiles: Sequence[float]
    symbol: str = ""
    registers: int | None = None

    @classmethod
    def of(cls, times: Iterable[float], symbol: str = "", registers: int | None = None) -> "Sample":
        ordered = sorted(times)
        count, quarter = len(ordered), len(ordered) // 4
        kept = [
            ordered[count * (2 * n + 1) // (2 * _KEPT_QUANTILES)] for n in range(_KEPT_QUANTILES)
        ]
        return cls(fmean(ordered[quarter : count - quarter]), count, kept, symbol, registers)


@dataclass(frozen=True)
class Run:
    samples: Mapping[Subject, Sample]
    """In the order of their first launches."""
    tick: float = 0
    """The timer's resolution in nanoseconds."""


@dataclass
class _Launches:
    start: int
    symbol: str
    registers: int
    times: list[int] = field(default_factory=list)


def read_launches(
    files: Iterable[Iterable[str]],
    demangle: Callable[[set[str]], Mapping[str, str]],
    patterns: Sequence[str] = (),
) -> Run:
    """Each file is one process's lines, in the format that the worker's timer.c gives."""
    by_symbol: dict[tuple[str, str], _Launches] = {}
    for lines in files:
        symbols = list[str]()
        for line in lines:
            if line.startswith("K "):
                symbols.append(line[2:].rstrip("\n"))
            # A process that was killed may have written half a line.
            elif (found := _LAUNCH.fullmatch(line)) and int(found[1]) < len(symbols):
                symbol, start = symbols[int(found[1])], int(found[4])
                if (group := by_symbol.get((symbol, found[2]))) is None:
                    group = by_symbol[symbol, found[2]] = _Launches(start, symbol, int(found[3]))
                group.start = min(group.start, start)
                group.times.append(int(found[5]))
    if not by_symbol:
        raise UnreadableTimesError(
            "no-launch",
            "No kernel launch was timed.",
            "The benchmark must launch a kernel, wait for it and exit normally, and use no other "
            "profiler. If it does its own timing, name its JSON file in `report`.",
        )
    names = demangle({symbol for symbol, _ in by_symbol})
    groups: dict[Subject, _Launches] = {}
    for (symbol, shape), group in sorted(by_symbol.items(), key=lambda item: item[1].start):
        if not patterns or is_named(patterns, names[symbol], symbol):
            first = groups.setdefault(Subject(identity(names[symbol]), _shape(shape)), group)
            if first is not group:
                first.times += group.times
    require_subjects(len(groups), names.values())
    samples = {key: Sample.of(g.times, g.symbol, g.registers) for key, g in groups.items()}
    return Run(samples, _tick({time for group in by_symbol.values() for time in group.times}))


def require_subjects(count: int, names: Iterable[str]) -> None:
    if not count:
        seen = ", ".join(name[:200] for name in sorted(set(names))[:3])
        raise UnreadableTimesError(
            "no-match", "`kernels` matches nothing that it ran.", f"It ran, for example, {seen}."
        )
    if count > MOST_SUBJECTS:
        cause = f"It has over {MOST_SUBJECTS:,} kernels and launch shapes."
        raise UnreadableTimesError("too-many-kernels", cause, "Choose some with `kernels`.")


def _shape(text: str) -> Shape:
    numbers = tuple(map(int, re.split("[x ]", text)))
    return Shape(numbers[:3], numbers[3:6], numbers[6])


def _tick(times: set[int]) -> int:
    """CUPTI converts to the host's clock, so a time is only close to a multiple of the tick."""

    def fits(tick: int) -> bool:
        return all(abs(time - tick * round(time / tick)) <= 4 + time / 20_000 for time in times)

    return next(filter(fits, _COARSE_TICKS), _FINE_TICK)
