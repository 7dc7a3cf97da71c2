"""Times plain make, ccache, sccache and cukiln side by side, and compares their outputs."""

import argparse
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from benchmarks.contenders import Cukiln, Make, OwnMakefile
from benchmarks.cores import usable_cores
from benchmarks.launchers import launchers
from benchmarks.peers_report import Round, cold_builds_made, report
from benchmarks.toolchain import toolchain_for
from benchmarks.workload import SCENARIOS, Workload, add_workload_options
from cukiln.settings import Settings

DEFAULT_TOOLS = "make,nvcc,sccache,cukiln,cukiln-draft"
_MORE_TOOLS = "ccache, cukiln-docker, own-makefile, cukiln-makefile"
# Into a clean folder, make and ccache, which caches no cubin, do the same work after every edit.
_ONLY_IN = {
    "make": ("cold", "flag"),
    "nvcc": ("edit",),
    "sccache": ("cold", "again", "edit", "comment"),
    "ccache": ("cold", "again"),
    "cukiln-docker": ("cold",),
    "own-makefile": ("cold",),
    "cukiln-makefile": ("cold", "again", "edit"),
}


def _take_cores(options: argparse.Namespace, number: int) -> None:
    cores = usable_cores()
    first = number * options.jobs if options.at_once else 0
    os.sched_setaffinity(0, cores[first:][: options.jobs] or cores)


def plain_outputs(
    options: argparse.Namespace, workload: Workload, timed: Round
) -> dict[str, list[str]]:
    """The hashes that plain make gives in each scenario. `timed` may have some already."""
    _take_cores(options, 0)
    hashes: dict[str, list[str]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        make = Make(workload, Path(scratch), toolchain_for(workload), None)
        for scenario in options.scenarios:
            flags = workload.enter(scenario, make.tree)
            same = hashes.get("cold") if scenario == "again" else None
            same = timed[scenario, "make"].hashes if (scenario, "make") in timed else same
            hashes[scenario] = same or make.build(flags, options.jobs).hashes
    return hashes


def one_round(options: argparse.Namespace, workload: Workload, number: int) -> Round:
    """Every tool starts with an empty cache; the order of the tools turns with each round."""
    _take_cores(options, number)
    toolchain, jobs = toolchain_for(workload), options.jobs
    just_the_edited = replace(workload, only=[Path(workload.edited_kernel).name])
    makers: dict[str, Callable[[Path], Make | Cukiln]] = {
        "make": lambda root: Make(workload, root, toolchain, None),
        "nvcc": lambda root: Make(just_the_edited, root, toolchain, None),
        "ccache": lambda root: Make(workload, root, toolchain, options.launchers["ccache"]),
        "sccache": lambda root: Make(workload, root, toolchain, options.launchers["sccache"]),
        "cukiln": lambda root: Cukiln(workload, root, jobs),
        "cukiln-draft": lambda root: Cukiln(workload, root, jobs),
        "cukiln-docker": lambda root: Cukiln(workload, root, jobs, "docker"),
        "own-makefile": lambda root: OwnMakefile(workload, root, toolchain, None),
        "cukiln-makefile": lambda root: Cukiln(workload, root, jobs, makefile=True),
    }
    names = options.tools[number:] + options.tools[:number]
    timings: Round = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in names:
            with ExitStack() as stack:
                tool = stack.enter_context(closing(makers[name](Path(scratch) / name)))
                for scenario in options.scenarios:
                    flags = workload.enter(scenario, tool.tree)
                    if scenario not in _ONLY_IN.get(name, SCENARIOS):
                        continue
                    # The tool `cukiln` asks for a draft once, to time the first after usual builds.
                    is_draft = name == "cukiln-draft" or scenario == "function"
                    if is_draft and isinstance(tool, Cukiln):
                        timing = tool.build(flags, jobs, "--draft")
                    else:
                        timing = tool.build(flags, jobs)
                    timings[scenario, name] = timing
                    took = f"{timing.seconds:.2f} s, {timing.cpu_seconds:.1f} s of CPU"
                    print(f"round {number}: {name}, {scenario}: {took}", flush=True)
    return timings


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
    width = options.rounds if options.at_once else 1
    with ProcessPoolExecutor(width, max_tasks_per_child=1) as pool:
        started = [pool.submit(one_round, options, workload, n) for n in range(options.rounds)]
        rounds = [future.result() for future in started]
        plain = pool.submit(plain_outputs, options, workload, rounds[0]).result()
    is_right = report(rounds, options.tools, plain)
    if options.expect:
        is_right &= cold_builds_made(rounds, options.expect)
    return 0 if is_right else 1


if __name__ == "__main__":
    raise SystemExit(main())
