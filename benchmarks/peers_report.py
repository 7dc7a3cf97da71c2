"""Prints the times of the peers and of cukiln, and their ratios beside the targets."""

import statistics
from collections.abc import Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from benchmarks.contenders import Timing
from benchmarks.workload import SCENARIOS

Round = dict[tuple[str, str], Timing]
"""By scenario and tool."""


class Ratio(NamedTuple):
    ours: tuple[str, str]
    peer: tuple[str, str]
    at_most: float | None
    of: str = "seconds"


RATIOS = (
    Ratio(("cold", "cukiln"), ("cold", "make"), 1.0),
    Ratio(("cold", "cukiln-docker"), ("cold", "make"), 1.05),
    Ratio(("comment", "cukiln"), ("cold", "make"), 0.15),
    Ratio(("function", "cukiln-draft"), ("cold", "make"), 0.45, "cpu_seconds"),
    Ratio(("flag", "cukiln-draft"), ("flag", "make"), 0.65, "cpu_seconds"),
    Ratio(("edit", "cukiln"), ("edit", "nvcc"), 1.05),
    Ratio(("again", "cukiln"), ("again", "sccache"), None),
    Ratio(("cold", "cukiln-draft"), ("cold", "make"), None, "cpu_seconds"),
    Ratio(("function", "cukiln"), ("cold", "make"), None, "cpu_seconds"),
    Ratio(("cold", "cukiln-makefile"), ("cold", "own-makefile"), None),
)


def report(rounds: Sequence[Round], tools: Sequence[str], plain: Mapping[str, list[str]]) -> bool:
    """Returns whether cukiln's outputs were always those of plain make."""
    print(f"\nMedian seconds of {len(rounds)} rounds; * marks outputs unlike plain make's.\n")
    print(f"| Scenario | {' | '.join(tools)} |\n|---{'|---' * len(tools)}|")
    is_right = True
    for scenario, expected in plain.items():
        cells = []
        for tool in tools:
            timings = [found[scenario, tool] for found in rounds if (scenario, tool) in found]
            differs = any(not _agrees(tool, t.hashes, expected) for t in timings)
            is_right &= not (differs and tool.startswith("cukiln"))
            median = f"{statistics.median(t.seconds for t in timings):.2f}" if timings else ""
            cells.append(median + "*" * differs)
        print(f"| {SCENARIOS[scenario]} | {' | '.join(cells)} |")
    print("\n| Ours | Peer | Of | Medians | Ratio | Range | At most |\n" + "|---" * 7 + "|")
    for ratio in RATIOS:
        if ratio.ours in rounds[0] and ratio.peer in rounds[0]:
            print(_row(ratio, rounds))
    ours = {scenario: timing for (scenario, tool), timing in rounds[0].items() if tool == "cukiln"}
    known = set[str]()
    for scenario, timing in ours.items():
        new = len(set(timing.hashes) - known)
        known.update(timing.hashes)
        print(
            f"{scenario}: ptxas ran {timing.ptxas_runs} times for {new} new cubins; "
            f"the service held {(timing.service_memory or 0) / 1e6:.0f} MB"
        )
    return is_right


def cold_builds_made(rounds: Sequence[Round], listing: Path) -> bool:
    expected = sorted(line.split()[0] for line in listing.read_text().splitlines())
    cold = [(tool, t) for found in rounds for (name, tool), t in found.items() if name == "cold"]
    wrong = sorted({tool for tool, timing in cold if timing.hashes != expected})
    print(f"Tools whose cold cubins are not those of {listing.name}: {', '.join(wrong) or 'none'}")
    return not wrong


def _agrees(tool: str, hashes: list[str], expected: list[str]) -> bool:
    """The tool `nvcc` compiles only the edited kernel."""
    return set(hashes) <= set(expected) if tool == "nvcc" else hashes == expected


def _row(ratio: Ratio, rounds: Sequence[Round]) -> str:
    read = attrgetter(ratio.of)
    ours, peers = ([read(found[side]) for found in rounds] for side in (ratio.ours, ratio.peer))
    each = [one / other for one, other in zip(ours, peers, strict=True)]
    one, other = statistics.median(ours), statistics.median(peers)
    cells = [", ".join(ratio.ours), ", ".join(ratio.peer), ratio.of, f"{one:.2f} / {other:.2f}"]
    cells += [f"{one / other:.3f}", f"{min(each):.3f} to {max(each):.3f}", str(ratio.at_most or "")]
    return f"| {' | '.join(cells)} |"
