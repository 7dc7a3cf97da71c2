"""What lasts between runs: the one sequence of edits, each tool's place in it, and the results."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from benchmarks.edits.project import Project

COLD, NO_CACHE = "cold", "no-cache"


class Turn(NamedTuple):
    row: str
    cores: int


class Place(BaseModel):
    turns: int = 0
    """How many turns of the sequence the tool's tree has had."""
    is_built: bool = False
    """Whether the tool has built that very tree, so that an edit's time is the edit's alone."""
    artifacts: dict[str, str] = {}


class Inside(BaseModel):
    """What cukiln's service says of a build."""

    build: str
    service_seconds: float
    driver_seconds: float
    compiles: dict[str, Any] | None
    host_compiles: dict[str, Any] | None
    ran: dict[str, float | None]
    """The steps that were not reused, with their seconds."""
    kinds_ran: list[str]


class Measured(BaseModel):
    seconds: float
    inside: Inside | None = None
    counters: dict[str, int] = {}
    """A compiler cache's own, which show whether it worked."""
    artifacts: dict[str, str] = {}


class Result(Measured):
    tool: str
    row: str
    cores: int
    differing: list[str] = []


class State(BaseModel):
    project: Project
    sequence: list[Turn] = []
    places: dict[str, Place] = {}
    results: list[Result] = []

    def next_turn(self, tool: str, turn: Turn) -> int:
        """The index of the first such turn that the tool has not had; a new one if none is left."""
        start = self.places[tool].turns
        if turn not in self.sequence[start:]:
            self.sequence.append(turn)
        return self.sequence.index(turn, start)

    def save(self, folder: Path) -> None:
        partial = folder / "results.partial"
        partial.write_text(self.model_dump_json(indent=1))
        partial.replace(folder / "results.json")


@contextmanager
def opened(folder: Path, project: Project) -> Iterator[State]:
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / "results.json"
    with (folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SystemExit(f"Another run is using {folder}.") from None
        state = (
            State.model_validate_json(file.read_text()) if file.exists() else State(project=project)
        )
        if other := [name for name, value in project if getattr(state.project, name) != value]:
            raise SystemExit(
                f"{folder} was begun with other {', '.join(other)}. "
                "Give the same options, or another --state."
            )
        yield state
