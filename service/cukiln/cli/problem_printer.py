"""Prints a build's problems and notes, each once and as soon as it is known."""

import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path

from cukiln.cli import terminal
from cukiln.cli.paths import with_local_paths
from cukiln.client import Problem, ResolvedRequest
from cukiln.core import wording

_PATH_ABOVE = re.compile(re.escape(wording.ABOVE_THE_SOURCES).replace(r"\{\}", "(.+?)"))
_FOLDER_GIVEN = re.compile(r"--folder (.+)`")
_ROOT_MARKERS = (".git", "LICENSE*", "COPYING*")


class ProblemPrinter:
    def __init__(self, root: Path | None = None) -> None:
        """`root` is the local folder that the sources came from."""
        self._root = root
        self._printed: set[object] = set()

    def print_new(
        self, request: ResolvedRequest, before: Callable[[], None] = lambda: None
    ) -> None:
        """`before` is called ahead of each message."""
        for note in _notes(request):
            if self._is_new(note):
                before()
                terminal.note(note)
        # Errors come last, so that they do not scroll out of sight.
        for problem in sorted(request.problems, key=lambda problem: problem.severity == "error"):
            # The text of a warning about archs changes as more compiles are seen.
            is_reworded = problem.severity == "warning" and problem.code.endswith(
                ("-arch", "-archs")
            )
            if self._is_new((problem.code, problem.step) if is_reworded else problem):
                before()
                message = with_local_paths(problem.message, self._root)
                terminal.complain(problem.severity, message, self._remedy(problem))

    def _is_new(self, thing: object) -> bool:
        is_new = thing not in self._printed
        self._printed.add(thing)
        return is_new

    def _remedy(self, problem: Problem) -> str:
        """Fills real folder names into a remedy. The service sees nothing above the sources."""
        above, given = _PATH_ABOVE.search(problem.message), _FOLDER_GIVEN.search(problem.remedy)
        if not (self._root and above and given):
            return problem.remedy
        levels = above[1].split("/").count("..")
        parents = self._root.parents[levels - 1 :]
        marked = (each for each in parents if any(any(each.glob(m)) for m in _ROOT_MARKERS))
        top = next(marked, parents[0] if parents else self._root)
        if top in (Path.home(), *Path.home().parents) and parents:
            top = parents[0]
        folder = self._root.joinpath(*given[1].split("/")[levels:]).relative_to(top)
        command = shlex.join(["cukiln", "build", os.path.relpath(top), "--folder", str(folder)])
        return (
            f"Build the whole project and name this folder, with your other options: `{command}`."
        )


def _notes(request: ResolvedRequest) -> list[str]:
    notes = [
        f"Left out for {cells.arch} by kernels.{cells.kernels}: "
        f"{wording.count(cells.count, 'source')} ({', '.join(cells.sources)}"
        f"{', …' if cells.count > len(cells.sources) else ''})"
        for cells in request.left_out
    ]
    if others := " and ".join(request.other_build_systems):
        notes.append(
            f"Building with {request.build_system}. The project also has a build for {others}; "
            "choose with --build-system."
        )
    return notes
