"""Prints what a build's benchmarks measured: comparisons, or a ranking."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from cukiln.cli import terminal
from cukiln.cli.kernel_tables import kernel_name
from cukiln.client import Client, Timing
from cukiln.client.calls import build_path
from cukiln.core.timing import wording as times

MOST_ROWS = 20
"""Of a table that another command prints at its end."""
MOST_RANKED = 8


def measurements(client: Client, build_id: str, search: str | None = None) -> dict[str, Any]:
    report = client.request("GET", f"{build_path(build_id)}/benchmarks")
    return {**report, "timings": [each.raw for each in client.timings(build_id, search)]}


def print_measurements(
    build_id: str, report: Mapping[str, Any], *, is_whole: bool, wide: bool = False
) -> None:
    timings = list(map(Timing.parse, report["timings"]))
    if report["is_ranking"]:
        hidden = _print_ranking(timings, None if is_whole else MOST_RANKED, wide)
    else:
        hidden = _print_comparisons(timings, None if is_whole else MOST_ROWS, wide)
    if hidden:
        terminal.say(f"`cukiln timings {build_id}` lists {hidden:,} more.")
    trials = {run["step"]: run for run in report["runs"] if run["rounds"]}
    for run in list(trials.values())[: None if is_whole else MOST_RANKED]:
        terminal.say(terminal.one_line(f"{run['step']}: {times.circumstances(run)}."))
    for run in report["runs"]:
        if run["reason"] and (is_whole or run["outcome"] == "same-bytes"):
            outcome = "" if run["outcome"] in ("measured", "same-bytes") else f" {run['outcome']}."
            terminal.say(f"{run['benchmark']} ({run['variant']}):{outcome} {run['reason']}")


def _print_comparisons(timings: Sequence[Timing], most: int | None, wide: bool) -> int:
    """Returns how many it left out."""
    headings = ("#", "BENCHMARK", "VARIANT", "KERNEL", "TIME", "BEFORE", "CHANGE", "VERDICT")
    rows = [(*headings, "WHAT CHANGED")]
    for each in timings[:most]:
        start = (str(each.number), each.benchmark, each.variant, _kernel(each, wide))
        compared = ("",) * 4
        if (old := each.against) and each.ratio:
            before = times.time(old.nanoseconds)
            before += f" ({old.variant})" if old.variant != each.variant else ""
            change = times.change_within(each.ratio, each.low, each.high)
            compared = (before, change, each.verdict or "", "; ".join(each.causes))
        rows.append((*start, times.time(each.nanoseconds), *compared))
    if timings:
        width = None if any(each.against for each in timings[:most]) else headings.index("BEFORE")
        terminal.print_table(row[:width] for row in rows)
    return len(timings[most:]) if most else 0


def _print_ranking(timings: Sequence[Timing], most: int | None, wide: bool) -> int:
    hidden = 0
    for _, group in groupby(timings, key=lambda each: each.group):
        ranked = list(group)
        terminal.say(terminal.one_line(f"{ranked[0].benchmark}: {_kernel(ranked[0], wide)}"))
        rows = [("RANK", "TIME", "AGAINST THE FASTEST", "FLAGS")]
        for each in ranked[:most]:
            change = times.change_within(each.ratio, each.low, each.high) if each.ratio else ""
            rank = f"{each.rank} (tie)" if each.is_tied else str(each.rank)
            rows.append((rank, times.time(each.nanoseconds), change, times.as_options(each.flags)))
        terminal.print_table(rows, indent="  ")
        terminal.say()
        hidden += len(ranked) - len(rows) + 1
    return hidden


def _kernel(timing: Timing, wide: bool) -> str:
    return kernel_name(timing.name, wide) + timing.shape if timing.shape else timing.name
