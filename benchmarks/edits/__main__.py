"""Times edits to a real CMake project with Ninja, ccache, sccache and cukiln.

The status is 1 if cukiln's artifacts differ from those of --no-cache, and 2 if a build fails or the
options are wrong. A missed target is only reported.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path

from benchmarks.cores import usable_cores
from benchmarks.edits.cmake_peer import CMakePeer, Planned
from benchmarks.edits.cukiln_command import CukilnCommand
from benchmarks.edits.project import Project, add_project_options
from benchmarks.edits.report import TARGETS, TOOLS, report
from benchmarks.edits.runner import Runner, copy_tree
from benchmarks.edits.state import COLD, NO_CACHE, State, opened
from benchmarks.launchers import launchers
from cukiln.core.problems import CukilnError
from cukiln.settings import Settings


class Run:
    def __init__(self, options: argparse.Namespace, state: State, folder: Path) -> None:
        self._options, self._state, self._folder = options, state, folder
        self._cpus = usable_cores()

    def measure(self) -> None:
        options = self._options
        if not (self._folder / "source").exists():
            self._state.project.lay_out(self._folder / "source", options.source)
        rows = [row for row in TARGETS if row in options.rows]
        for cores in options.cores:
            has_cold = COLD in rows and (options.cold_on_each or cores == options.cores[0])
            turns = [COLD] * has_cold
            turns += [row for row in rows if row != COLD for _ in range(options.rounds)]
            for name in options.tools if turns else ():
                with self._runner(name, cores) as runner:
                    for row in turns:
                        runner.measure(row)
        if NO_CACHE in options.rows and "cukiln" in options.tools:
            with self._runner("cukiln", max(options.cores)) as runner:
                runner.compare_with_no_cache()

    @contextmanager
    def _runner(self, name: str, cores: int) -> Iterator[Runner]:
        # Every process that is measured, the service too, starts later and inherits this.
        os.sched_setaffinity(0, self._cpus[:cores])
        copy_tree(self._state, self._folder, name)
        with closing(self._tool(name, self._folder / name, cores)) as tool:
            yield Runner(self._state, self._folder, name, tool, cores)

    def _tool(self, name: str, root: Path, cores: int) -> CMakePeer | CukilnCommand:
        if name == "cukiln":
            return CukilnCommand(root, self._state.project, cores)
        launcher = None if name == "ninja" else launchers(Settings(), self._options.peers_in)[name]
        return CMakePeer(root, self._planned, launcher)

    @cached_property
    def _planned(self) -> Planned:
        return Planned.of(self._state.project, self._folder / "source")


def _some_of(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = [name for name in text.split(",") if name]
        if unknown := [name for name in names if name not in known]:
            raise argparse.ArgumentTypeError(f"{unknown[0]} is none of {', '.join(known)}")
        return names

    return parse


def _options() -> argparse.Namespace:
    rows, most = (*TARGETS, NO_CACHE), len(usable_cores())
    counts = _some_of([str(count) for count in range(1, most + 1)])
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--state", type=Path, metavar="DIR", help="keeps the trees, caches and results.json")
    add("--tools", type=_some_of(TOOLS), default=",".join(TOOLS), help="default: %(default)s")
    rows_help = "default: %(default)s. cold empties the tool's cache; '' only prints the report"
    add("--rows", type=_some_of(rows), default=",".join(rows), help=rows_help)
    add("--rounds", type=int, default=3, help="of each edit")
    add("--cores", type=counts, default=[], help="such as 16,2; default: all")
    add("--cold-on-each", action="store_true", help="and not only on the first of --cores")
    add("--peers-in", type=Path, metavar="DIR", help="a folder with bin/ccache and bin/sccache")
    add_project_options(parser)
    options = parser.parse_args()
    options.cores = list(map(int, options.cores)) or [most]
    return options


def main() -> int:
    options = _options()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.state or Path(scratch)).absolute()
        with opened(folder, Project.chosen(options)) as state:
            try:
                Run(options, state, folder).measure()
            finally:
                print("\n".join(report(state)), flush=True)
    return 1 if any(result.differing for result in state.results) else 0


if __name__ == "__main__":
    try:
        status = main()
    except (SystemExit, CukilnError) as error:
        if isinstance(error, SystemExit) and not isinstance(error.code, str):
            raise
        print(error, file=sys.stderr)
        status = 2
    sys.exit(status)
