"""The tables, from all the results that a state holds."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import median
from typing import Any

from benchmarks.edits.state import COLD, NO_CACHE, Inside, Result, State

TOOLS = {
    "ninja": "Ninja, kept folder",
    "ccache": "ccache, clean folder",
    "sccache": "sccache, clean folder",
    "cukiln": "cukiln",
}
TARGETS = {
    COLD: ("ninja", 1.05),
    "readme": ("ccache", 0.2),
    "cpp": ("ccache", 0.5),
    "cu": ("ccache", 0.8),
}
_MUST_RUN_NOTHING = "readme"
_LOOKS_AT_TOOLCHAIN = "solve"
_NAMES_SHOWN = 5


def describe(result: Result) -> str:
    parts = [f"{result.cores} cores, {result.tool}, {result.row}: {result.seconds:.2f} s"]
    parts += [f"{name} {count}" for name, count in result.counters.items()]
    if inside := result.inside:
        parts += [f"service {inside.service_seconds:.2f} s, driver {inside.driver_seconds:.2f} s"]
        parts += [f"nvcc {_counts(inside.compiles)}", f"host {_counts(inside.host_compiles)}"]
        parts += [f"ran {_names(inside)}"]
    return "; ".join(parts)


def report(state: State) -> Iterator[str]:
    for cores in dict.fromkeys(result.cores for result in state.results):
        results = [result for result in state.results if result.cores == cores]
        yield f"\nOn {cores} cores: median seconds, and in brackets the number of rounds.\n"
        yield from _table(
            ["Build", *TOOLS.values(), "Ratio", "Target", "Met"], _times(state, results)
        )
        if ours := list(_splits(state, results)):
            yield "\ncukiln's seconds, and what ran in the last round.\n"
            heads = ["Command", "Service", "Driver", "nvcc", "Host compiles", "Steps not reused"]
            yield from _table(["Build", *heads], ours)
    yield ""
    checks = [result for result in state.results if result.row == NO_CACHE]
    for check in checks:
        if check.differing:
            yield f"These differ from those of --no-cache: {', '.join(check.differing)}."
        else:
            yield f"All {len(check.artifacts)} artifacts equal those of --no-cache."
    if not checks:
        yield "The artifacts have not been compared with those of --no-cache."


def _times(state: State, results: Sequence[Result]) -> Iterator[list[str]]:
    for row, (peer, most) in TARGETS.items():
        found = {tool: _of(results, tool, row) for tool in TOOLS}
        seconds = {tool: median(r.seconds for r in its) for tool, its in found.items() if its}
        if not seconds:
            continue
        cells = [f"{seconds[t]:.2f} ({len(found[t])})" if t in seconds else "" for t in TOOLS]
        target, ratio, met = f"at most {most} of {peer}'s", "", ""
        ran = False
        if row == _MUST_RUN_NOTHING:
            target += ", and nothing runs"
            kinds = {kind for r in found["cukiln"] if r.inside for kind in r.inside.kinds_ran}
            ran = bool(kinds - {_LOOKS_AT_TOOLCHAIN})
        if "cukiln" in seconds and peer in seconds:
            times = seconds["cukiln"] / seconds[peer]
            ratio, met = f"{times:.3f}", "yes" if times <= most and not ran else "no"
        yield [_title(state, row), *cells, ratio, target, met]


def _splits(state: State, results: Sequence[Result]) -> Iterator[list[str]]:
    for row in (*TARGETS, NO_CACHE):
        ours = _of(results, "cukiln", row)
        if insides := [result.inside for result in ours if result.inside]:
            seconds = (
                median(result.seconds for result in ours),
                median(inside.service_seconds for inside in insides),
                median(inside.driver_seconds for inside in insides),
            )
            last = insides[-1]
            ran = [_counts(last.compiles), _counts(last.host_compiles), _names(last)]
            yield [_title(state, row), *(f"{each:.2f}" for each in seconds), *ran]


def _of(results: Sequence[Result], tool: str, row: str) -> list[Result]:
    return [result for result in results if (result.tool, result.row) == (tool, row)]


def _title(state: State, row: str) -> str:
    edit = state.project.edits.get(row)
    return f"`{edit.file}` edited" if edit else {COLD: "Cold", NO_CACHE: "`--no-cache`"}[row]


def _counts(counts: dict[str, Any] | None) -> str:
    return f"{counts['done'] - counts['reused']} of {counts['total']}" if counts else "not told"


def _names(inside: Inside) -> str:
    """The slowest first."""
    names = sorted(inside.ran, key=lambda name: -(inside.ran[name] or 0))
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return (", ".join(names[:_NAMES_SHOWN]) or "nothing") + more


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    yield f"| {' | '.join(heads)} |\n{'|---' * len(heads)}|"
    for cells in rows:
        yield f"| {' | '.join(cells)} |"
