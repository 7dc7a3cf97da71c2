"""Sums a build's work up as its profile."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from cukiln.app.builds import matrices
from cukiln.app.documents import Page
from cukiln.app.paging import Paging
from cukiln.app.profiles.documents import (
    Cost,
    CpuTime,
    Lull,
    Memory,
    Profile,
    ProfileUnit,
    Slots,
    SlotUse,
)
from cukiln.app.profiles.units import Work, read_work
from cukiln.app.service import Service
from cukiln.core.actions.usage import ANY_ARCH, CompilePhase
from cukiln.core.profile.critical_path import critical_path
from cukiln.core.profile.occupancy import Stretch, evenly, idle_seconds, lulls, occupancy
from cukiln.core.profile.trace import trace_events
from cukiln.core.profile.units import Unit, arch_of, by_phase
from cukiln.store.database import Record

SLOWEST = 10
_MOST_LULLS = 3
_SHORTEST_LULL = 0.02
"""As a share of the build's time."""
_COURSE_POINTS = 120


def show(service: Service, build: Record) -> Profile:
    work = _work(service, build)
    units, path = _slowest_first(work), critical_path(work.every)
    stretches, cpu = occupancy(work.every, work.seconds), _cpu(work.runs, work.in_place)
    return Profile(
        build=build.id,
        seconds=round(work.seconds, 3),
        units=len(units),
        reused=work.reused,
        untimed=work.untimed,
        cpu=cpu,
        slowest=list(map(_document, units[:SLOWEST])),
        critical_path=list(map(_document, path)),
        critical_seconds=round(sum(unit.seconds for unit in path), 3),
        slots=_slots(work, stretches) if work.slots else None,
        memory=_memory(work, stretches),
        archs=_arch_costs(work, cpu) if cpu else [],
        variants=_variant_costs(work),
    )


def list_units(service: Service, build: Record, paging: Paging) -> Page[ProfileUnit]:
    return paging.cut(list(map(_document, _slowest_first(_work(service, build)))))


def trace(service: Service, build: Record) -> bytes:
    work = _work(service, build)
    path, stretches = critical_path(work.every), occupancy(work.every, work.seconds)
    events = list(trace_events(work.units, path, stretches))
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}).encode()


def _work(service: Service, build: Record) -> Work:
    matrices.refuse_matrix(build, "profiles")
    return read_work(service, build)


def _slowest_first(work: Work) -> list[Unit]:
    return sorted(work.units, key=lambda unit: (-unit.seconds, unit.name))


def _document(unit: Unit) -> ProfileUnit:
    return ProfileUnit(
        name=unit.name,
        kind=unit.kind,
        step=unit.step,
        variant=unit.variant,
        source=unit.source,
        archs=list(unit.archs),
        worker=unit.worker,
        start=round(unit.start, 3),
        seconds=round(unit.seconds, 3),
        cpu=_cpu([unit]),
        peak_memory=unit.peak_memory or None,
    )


def _cpu(runs: Sequence[Unit], in_place: Iterable[Unit] = ()) -> CpuTime | None:
    """What ran in place is in its driver's total already, but not in its phases."""
    totals = [unit.usage.cpu_seconds for unit in runs if unit.usage]
    return _split(sum(totals), by_phase([*runs, *in_place])) if totals else None


def _split(total: float, phases: Mapping[CompilePhase, float]) -> CpuTime:
    parts = {**by_phase([]), **phases}
    other = max(total - sum(parts.values()), 0)
    rounded = {str(phase): round(seconds, 3) for phase, seconds in parts.items()}
    return CpuTime(total=round(total, 3), other=round(other, 3), **rounded)


def _arch_costs(work: Work, whole: CpuTime) -> list[Cost]:
    costs = defaultdict[str, dict[CompilePhase, float]](lambda: by_phase([]))
    for unit in work.every:
        for phase, by_arch in unit.phases.items():
            for target, seconds in by_arch.items():
                costs[arch_of(unit, target)][phase] += seconds
    shared = costs.pop(ANY_ARCH, {})
    own = [Cost(name=arch, cpu=_split(sum(parts.values()), parts)) for arch, parts in costs.items()]
    rest = _split(whole.total - sum(cost.cpu.total for cost in own), shared)
    return [*sorted(own, key=lambda cost: -cost.cpu.total), Cost(name=ANY_ARCH, cpu=rest)]


def _variant_costs(work: Work) -> list[Cost]:
    groups = defaultdict[str, tuple[list[Unit], list[Unit]]](lambda: ([], []))
    for index, units in enumerate((work.runs, work.in_place)):
        for unit in units:
            groups[unit.variant][index].append(unit)
    costs = [Cost(name=name, cpu=cpu) for name, group in groups.items() if (cpu := _cpu(*group))]
    return sorted(costs, key=lambda cost: (not cost.name, -cost.cpu.total))


def _slots(work: Work, stretches: Sequence[Stretch]) -> Slots:
    idle, units = idle_seconds(stretches, work.slots), work.units

    def use(stretch: Stretch) -> dict[str, float]:
        figures = {"start": stretch.start, "seconds": stretch.seconds, "busy": stretch.busy}
        return {name: round(figure, 3) for name, figure in figures.items()}

    def running(lull: Stretch) -> str | None:
        """Or else a driver, which may have been busy with calls that were all reused."""
        for among in (units, work.runs):
            shares = ((min(u.end, lull.end) - max(u.start, lull.start), u.name) for u in among)
            seconds, name = max(shares, default=(0, None))
            if seconds > lull.seconds / 4:
                return name
        return None

    long = [s for s in lulls(stretches, work.slots) if s.seconds >= _SHORTEST_LULL * work.seconds]
    return Slots(
        count=work.slots,
        idle_seconds=round(idle, 3),
        idle_share=round(idle / (work.slots * work.seconds), 4),
        lulls=[Lull(**use(each), running=running(each)) for each in long[:_MOST_LULLS]],
        course=[SlotUse(**use(each)) for each in evenly(stretches, _COURSE_POINTS)],
    )


def _memory(work: Work, stretches: Sequence[Stretch]) -> Memory | None:
    largest = max(work.units, key=lambda unit: unit.peak_memory, default=None)
    if largest is None or not largest.peak_memory:
        return None
    # A driver's peak covers what ran in its sandbox unwatched.
    peaks = (*(each.memory for each in stretches), *(unit.peak_memory for unit in work.runs))
    return Memory(peak=max(peaks), largest=_document(largest))
