"""Prints a build's profile, and nvcc's time trace of one unit."""

from collections.abc import Iterable, Sequence

from cukiln.cli import terminal
from cukiln.client.profiles import CpuTime, HeaderCosts, Profile, ProfileUnit, TimeTrace
from cukiln.core import wording
from cukiln.core.wording import duration

_PARTS = ("preprocess", "cicc", "ptxas", "host", "other")
_CPU_HEADS = ("CPU", *(part.upper() for part in _PARTS))
_LONGEST_NAME = 100


def print_profile(profile: Profile, units: Sequence[ProfileUnit], most: int) -> None:
    reused = f", and {profile.reused:,} came from the cache" if profile.reused else ""
    ran = wording.count(profile.units, "unit")
    terminal.say(f"Build {profile.build}: {ran} ran in {duration(profile.seconds)}{reused}.")
    if cpu := profile.cpu:
        shares = (f"{part} {getattr(cpu, part) / cpu.total:.0%}" for part in _PARTS if cpu.total)
        terminal.say(f"CPU time: {duration(cpu.total)} ({', '.join(shares)}).")
    elif profile.units:
        terminal.say("Its CPU time was not measured. A build with --no-cache measures it.")
    if profile.untimed:
        terminal.say(wording.untimed_compiles(profile.untimed))
    if memory := profile.memory:
        terminal.say(
            f"Peak memory: at most {wording.size(memory.peak)} at once. The largest unit took "
            f"{wording.size(memory.largest.peak_memory or 0)}: {_label(memory.largest, profile)}."
        )
    rows = (
        (duration(unit.seconds), *_cpu(unit.cpu), _memory(unit), _label(unit, profile))
        for unit in units
    )
    _section("Slowest units", ("TIME", *_CPU_HEADS, "MEMORY", "UNIT"), rows)
    _print_path(profile, most)
    _print_slots(profile)
    for title, costs in (("arch", profile.archs), ("variant", profile.variants)):
        lines = ((*_cpu(cost.cpu), cost.name or "(shared)") for cost in costs)
        _section(f"By {title}", (*_CPU_HEADS, title.upper()), lines)


def _print_path(profile: Profile, most: int) -> None:
    path = profile.critical_path
    longest = sorted(sorted(path, key=lambda unit: -unit.seconds)[:most], key=lambda u: u.start)
    cut = f". The {most} longest of its {len(path):,} units" if len(path) > most else ""
    _section(
        f"Critical path: {duration(profile.critical_seconds)}{cut}",
        ("START", "TIME", "UNIT"),
        ((duration(unit.start), duration(unit.seconds), _label(unit, profile)) for unit in longest),
    )


def _print_slots(profile: Profile) -> None:
    if slots := profile.slots:
        idle = f"{slots.idle_share:.0%} of the time of {wording.count(slots.count, 'slot')}"
        rows = [
            (
                duration(each.start),
                duration(each.seconds),
                f"{each.busy:.1f}",
                each.running or wording.NOTHING_RAN,
            )
            for each in slots.lulls
        ]
        if not rows:
            terminal.say(f"\nIdle slots: {idle}.")
        _section(f"Idle slots: {idle}, mostly here", ("START", "TIME", "BUSY", "RUNNING"), rows)


def print_headers(headers: HeaderCosts) -> None:
    rows = (
        (duration(each.cpu_seconds), f"{each.compiles:,} of {headers.compiles:,}", each.path)
        for each in headers.items
    )
    _section("Headers, by the cost of editing them", ("CPU", "COMPILES", "HEADER"), rows)
    if headers.unknown:
        terminal.say(f"\n{wording.unknown_headers(headers.unknown)}")


def print_time_trace(trace: TimeTrace, most: int) -> None:
    terminal.say(f"nvcc's time trace of {trace.step}, summed over its archs.")
    lists = {
        "phase": trace.phases,
        "header": trace.headers,
        "template": trace.templates,
        "function": trace.functions,
    }
    for title, costs in lists.items():
        rows = (
            (duration(c.seconds), duration(c.own_seconds), f"{c.count:,}", c.name[:_LONGEST_NAME])
            for c in costs[:most]
        )
        _section(f"By {title}", ("TIME", "OWN", "EVENTS", title.upper()), rows)


def slowest_in_a_line(profile: Profile, most: int) -> str:
    named = (f"{_label(u, profile)} ({duration(u.seconds)})" for u in profile.slowest[:most])
    return f"Slowest: {', '.join(named)}. More: cukiln profile {profile.build}"


def _label(unit: ProfileUnit, profile: Profile) -> str:
    """A project's own build names a step after its object, which says less than the source."""
    if not (unit.source and "@" in unit.name):
        return unit.name
    has_variants = sum(bool(cost.name) for cost in profile.variants) > 1
    return f"{unit.source} in {unit.variant}" if has_variants else unit.source


def _cpu(cpu: CpuTime | None) -> list[str]:
    seconds = [getattr(cpu, part, 0) for part in ("total", *_PARTS)]
    return [duration(each) if each >= 0.005 else "-" for each in seconds]


def _memory(unit: ProfileUnit) -> str:
    return wording.size(unit.peak_memory) if unit.peak_memory else "-"


def _section(title: str, heads: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    if rows := list(rows):
        terminal.say(f"\n{title}:")
        terminal.print_table([heads, *rows], indent="  ")
