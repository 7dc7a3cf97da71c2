"""Times plain make, ccache, sccache and cukiln side by side, and compares their outputs."""

import argparse
import os
import statistics
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.contenders import Cukiln, Make, OwnMakefile, Timing
from benchmarks.cores import usable_cores
from benchmarks.launchers import launchers
from benchmarks.toolchain import toolchain_for
from benchmarks.workload import SCENARIOS, Workload, add_workload_options
from cukiln.settings import Settings

Round = dict[tuple[str, str], Timing]
DEFAULT_TOOLS = "make,ccache,sccache,cukiln"
_MORE_TOOLS = "cukiln-docker, own-makefile, cukiln-makefile"
# Into a clean folder, make and ccache, which caches no cubin, do the same work in every scenario.
_ONLY_IN = {
    "make": ("cold",),
    "ccache": ("cold", "again"),
    "cukiln-docker": ("cold",),
    "own-makefile": ("cold",),
    "cukiln-makefile": ("cold", "again", "edit"),
}


def _take_cores(options: argparse.Namespace, number: int) -> None:
    cores = usable_cores()
    first = number * options.jobs if options.at_once else 0
    os.sched_setaffinity(0, cores[first:][: options.jobs] or cores)


def plain_outputs(options: argparse.Namespace, workload: Workload) -> dict[str, list[str]]:
    """The hashes that plain make gives in each scenario."""
    _take_cores(options, options.rounds)
    hashes: dict[str, list[str]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        make = Make(workload, Path(scratch), toolchain_for(workload), None)
        for scenario in options.scenarios:
            flags = workload.enter(scenario, make.tree)
            same = hashes.get("cold") if scenario == "again" else None
            hashes[scenario] = same or make.build(flags, options.jobs).hashes
    return hashes


def one_round(options: argparse.Namespace, workload: Workload, number: int) -> Round:
    """Every tool starts with an empty cache; the order of the tools turns with each round."""
    _take_cores(options, number)
    toolchain, jobs = toolchain_for(workload), options.jobs
    makers: dict[str, Callable[[Path], Make | Cukiln]] = {
        "make": lambda root: Make(workload, root, toolchain, None),
        "ccache": lambda root: Make(workload, root, toolchain, options.launchers["ccache"]),
        "sccache": lambda root: Make(workload, root, toolchain, options.launchers["sccache"]),
        "cukiln": lambda root: Cukiln(workload, root, jobs, "bubblewrap", makefile=False),
        "cukiln-docker": lambda root: Cukiln(workload, root, jobs, "docker", makefile=False),
        "own-makefile": lambda root: OwnMakefile(workload, root, toolchain, None),
        "cukiln-makefile": lambda root: Cukiln(workload, root, jobs, "bubblewrap", makefile=True),
    }
    names = options.tools[number:] + options.tools[:number]
    timings: Round = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in names:
            with ExitStack() as stack:
                tool = stack.enter_context(closing(makers[name](Path(scratch) / name)))
                for scenario in options.scenarios:
                    if scenario in _ONLY_IN.get(name, SCENARIOS):
                        timing = tool.build(workload.enter(scenario, tool.tree), jobs)
                        timings[scenario, name] = timing
                        print(
                            f"round {number}: {name}, {scenario}: {timing.seconds:.2f} s",
                            flush=True,
                        )
    return timings


def report(rounds: Sequence[Round], tools: Sequence[str], plain: dict[str, list[str]]) -> bool:
    """Returns whether cukiln's outputs were always those of plain make."""
    print(f"\nMedian seconds of {len(rounds)} rounds; * marks outputs unlike plain make's.\n")
    print(f"| Scenario | {' | '.join(tools)} |\n|---{'|---' * len(tools)}|")
    is_right = True
    for scenario, expected in plain.items():
        cells = []
        for tool in tools:
            timings = [found[scenario, tool] for found in rounds if (scenario, tool) in found]
            differs = any(t.hashes != expected for t in timings)
            is_right &= not (differs and tool.startswith("cukiln"))
            median = f"{statistics.median(t.seconds for t in timings):.2f}" if timings else ""
            cells.append(median + "*" * differs)
        print(f"| {SCENARIOS[scenario]} | {' | '.join(cells)} |")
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


def _cold_builds_made(rounds: Sequence[Round], listing: Path) -> bool:
    expected = sorted(line.split()[0] for line in listing.read_text().splitlines())
    cold = [(tool, t) for found in rounds for (name, tool), t in found.items() if name == "cold"]
    wrong = sorted({tool for tool, timing in cold if timing.hashes != expected})
    print(f"Tools whose cold cubins are not those of {listing.name}: {', '.join(wrong) or 'none'}")
    return not wrong


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_workload_options(parser)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--at-once", action="store_true", help="each round on cores of its own")
    parser.add_argument("--tools", default=DEFAULT_TOOLS, help=f"also: {_MORE_TOOLS}")
    parser.add_argument("--scenarios", default=",".join(SCENARIOS))
    parser.add_argument("--peers-in", type=Path, help="a folder with bin/ccache and bin/sccache")
    parser.add_argument("--expect", type=Path, help="sha256sum's list of the cold cubins")
    options = parser.parse_args()
    options.tools, options.scenarios = options.tools.split(","), options.scenarios.split(",")
    if {"ccache", "sccache"}.intersection(options.tools):
        options.launchers = launchers(Settings(), options.peers_in)
    workload = Workload.chosen(options)
    with ProcessPoolExecutor(
        options.rounds + 1 if options.at_once else 1, max_tasks_per_child=1
    ) as pool:
        started = [pool.submit(one_round, options, workload, n) for n in range(options.rounds)]
        plain = pool.submit(plain_outputs, options, workload).result()
        rounds = [future.result() for future in started]
    is_right = report(rounds, options.tools, plain)
    if options.expect:
        is_right &= _cold_builds_made(rounds, options.expect)
    return 0 if is_right else 1


if __name__ == "__main__":
    raise SystemExit(main())
