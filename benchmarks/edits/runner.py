"""Takes one tool through its rows, and saves each result as it comes."""

import shutil
from pathlib import Path

from benchmarks.edits.cmake_peer import CMakePeer
from benchmarks.edits.cukiln_command import CukilnCommand
from benchmarks.edits.report import describe
from benchmarks.edits.state import COLD, NO_CACHE, Measured, Place, Result, State, Turn


def copy_tree(state: State, folder: Path, name: str) -> None:
    if name not in state.places:
        shutil.rmtree(folder / name, ignore_errors=True)
        shutil.copytree(folder / "source", folder / name / "tree", symlinks=True)
        state.places[name] = Place()


class Runner:
    def __init__(
        self, state: State, folder: Path, name: str, tool: CMakePeer | CukilnCommand, cores: int
    ) -> None:
        self._state, self._folder, self._name = state, folder, name
        self._tool, self._cores, self._place = tool, cores, state.places[name]

    def measure(self, row: str) -> None:
        index = self._state.next_turn(self._name, Turn(row, self._cores))
        self._edit_until(index)
        if row == COLD:
            self._place.is_built = False
            self._state.save(self._folder)
            self._tool.forget()
        else:
            self._catch_up()
            self._edit_until(index + 1)
        measured = self._build()
        # Only now for a cold turn, so that one which was cut short is taken again.
        self._place.turns = index + 1
        self._record(row, measured, [])

    def compare_with_no_cache(self) -> None:
        assert isinstance(self._tool, CukilnCommand)
        self._catch_up()
        cached, anew = self._place.artifacts, self._tool.build("--no-cache")
        differing = {path for path, _ in cached.items() ^ anew.artifacts.items()}
        self._record(NO_CACHE, anew, sorted(differing))

    def _edit_until(self, end: int) -> None:
        """Includes the turns that only other tools took, so that all have the same tree."""
        for number in range(self._place.turns, end):
            if edit := self._state.project.edits.get(self._state.sequence[number].row):
                edit.apply(self._folder / self._name / "tree", number)
                self._place.is_built = False
        self._place.turns = end
        self._state.save(self._folder)

    def _catch_up(self) -> None:
        if not self._place.is_built:
            print(f"{self._name} first builds the tree as it stands, uncounted.", flush=True)
            self._build()

    def _build(self) -> Measured:
        measured = self._tool.build()
        self._place.is_built, self._place.artifacts = True, measured.artifacts
        return measured

    def _record(self, row: str, measured: Measured, differing: list[str]) -> None:
        fields = dict(measured)
        result = Result(**fields, tool=self._name, row=row, cores=self._cores, differing=differing)
        self._state.results.append(result)
        self._state.save(self._folder)
        print(describe(result), flush=True)
