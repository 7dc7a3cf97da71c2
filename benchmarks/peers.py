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
from benchmarks.launchers import launchers
from benchmarks.toolchain import toolchain_for
from benchmarks.workload import SCENARIOS, Workload
from cukiln.settings import Settings

Round = dict[tuple[str, str], Timing]
DEFAULT_TOOLS = "make,ccache,sccache,cukiln"
# The others do not take part in every scenario.
_ONLY_IN = {
    "cukiln-docker": ("cold",),
    "own-makefile": ("cold",),
    "cukiln-makefile": ("cold", "again", "edit"),
}


def one_round(options: argparse.Namespace, workload: Workload, number: int) -> Round:
    """Every tool starts with an empty cache; the order of the tools turns with each round."""
    cores, jobs = sorted(os.sched_getaffinity(0)), options.jobs
    os.sched_setaffinity(0, cores[number * jobs :][:jobs] if options.at_once else cores[:jobs])
    toolchain = toolchain_for(workload)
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


def report(rounds: Sequence[Round], tools: Sequence[str], scenarios: Sequence[str]) -> bool:
    """Returns whether cukiln's outputs were always those of plain make."""
    print(f"\nMedian seconds of {len(rounds)} rounds; * marks outputs unlike {tools[0]}'s.\n")
    print(f"| Scenario | {' | '.join(tools)} |\n|---{'|---' * len(tools)}|")
    is_right = True
    for scenario in scenarios:
        cells = []
        for tool in tools:
            timings = [found[scenario, tool] for found in rounds if (scenario, tool) in found]
            differs = any(t.hashes != rounds[0][scenario, tools[0]].hashes for t in timings)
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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fmha", type=Path, help="an fmha_v2 tree with its kernels generated")
    parser.add_argument("--kernels", type=Path, help="a file that names some of those kernels")
    parser.add_argument("--toolchain", default="cuda-13.0")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--at-once", action="store_true", help="each round on cores of its own")
    parser.add_argument("--tools", default=DEFAULT_TOOLS, help=f"also: {', '.join(_ONLY_IN)}")
    parser.add_argument("--scenarios", default=",".join(SCENARIOS))
    parser.add_argument("--peers-in", type=Path, help="a folder with bin/ccache and bin/sccache")
    options = parser.parse_args()
    options.tools, options.scenarios = options.tools.split(","), options.scenarios.split(",")
    if {"ccache", "sccache"}.intersection(options.tools):
        options.launchers = launchers(Settings(), options.peers_in)
    workload = Workload.sample(options.toolchain)
    if options.fmha:
        workload = Workload.fmha(options.fmha, options.kernels, options.toolchain)
    with ProcessPoolExecutor(
        options.rounds if options.at_once else 1, max_tasks_per_child=1
    ) as pool:
        started = [pool.submit(one_round, options, workload, n) for n in range(options.rounds)]
        rounds = [future.result() for future in started]
    return 0 if report(rounds, options.tools, options.scenarios) else 1


if __name__ == "__main__":
    raise SystemExit(main())
