"""The engine's rows as typed records, and a build as a stage sees it."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property

from sqlalchemy import ColumnElement, Connection, select

from cukiln.app.service import Service
from cukiln.core.actions.action import Result
from cukiln.core.plan.steps import Finished, Step
from cukiln.core.problems import Problem
from cukiln.core.request import Request
from cukiln.core.sources.tree import Entry
from cukiln.core.states import BuildStatus, StepRole, StepState
from cukiln.store.database import Record
from cukiln.store.tables.builds import artifacts, steps

STEP_RECORDS = select(
    *steps.c["name", "state", "role", "parent", "reuse", "run", "cost", "spec", "result"],
    steps.c.build,
)


class StepRecord:
    """A row of STEP_RECORDS. Its JSON is decoded only when it is asked for."""

    def __init__(self, row: Record) -> None:
        self.build: int = row.build
        self.name: str = row.name
        self.state = StepState(row.state)
        self.role = StepRole(row.role)
        self.parent: str | None = row.parent
        self.reuse: str | None = row.reuse
        self.run: int | None = row.run
        self.cost: float = row.cost
        self._row = row

    @cached_property
    def step(self) -> Step:
        place = {"role": self.role, "parent": self.parent}
        return Step.model_validate_json(self._row.spec).model_copy(update=place)

    @cached_property
    def result(self) -> Result:
        """Empty for a step that has none."""
        return Result.model_validate_json(self._row.result or "{}")


def failure_status(records: Iterable[StepRecord]) -> BuildStatus:
    """`error` if the service is to blame for every failure among them, and otherwise `failed`."""
    blames = {each.result.blame for each in records if each.state == StepState.FAILED}
    return BuildStatus.ERROR if blames == {"service"} else BuildStatus.FAILED


def read_steps(connection: Connection, seq: int, *where: ColumnElement[bool]) -> list[StepRecord]:
    return list(
        map(StepRecord, connection.execute(STEP_RECORDS.where(steps.c.build == seq, *where)))
    )


@dataclass(frozen=True)
class Build:
    """Holds no lock and no transaction. If the build has moved on by the time that a stage
    answers, the answer is dropped and the stage is asked again."""

    service: Service
    seq: int
    id: str
    request: Request
    planned: bool
    """The last of its request's own steps are added."""
    created_at: float

    @cached_property
    def steps(self) -> dict[str, StepRecord]:
        """By name, in that order."""
        with self.service.database.read() as connection:
            found = read_steps(connection, self.seq)
        return {each.name: each for each in sorted(found, key=lambda each: each.name)}

    @cached_property
    def finished(self) -> Finished:
        good = (each for each in self.steps.values() if each.state == StepState.SUCCEEDED)
        return {each.name: each.result.outputs for each in good}

    @cached_property
    def artifacts(self) -> dict[str, Entry]:
        with self.service.database.read() as connection:
            return read_artifacts(connection, self.seq)

    def steps_with(self, role: StepRole) -> list[StepRecord]:
        return [each for each in self.steps.values() if each.role == role]


def read_artifacts(
    connection: Connection, seq: int, *where: ColumnElement[bool]
) -> dict[str, Entry]:
    """By path, in that order."""
    rows = connection.execute(select(artifacts).filter_by(build=seq).where(*where))
    return {
        row.path: Entry("executable" if row.executable else "file", row.sha256, row.size)
        for row in sorted(rows, key=lambda row: row.path)
    }


def encode_problems(problems: Iterable[Problem]) -> str:
    return json.dumps([asdict(problem) for problem in problems])


def decode_problems(encoded: str) -> list[Problem]:
    return [Problem(**fields) for fields in json.loads(encoded)]
