"""A build's compiles, counted by variant and arch."""

from dataclasses import dataclass

from sqlalchemy import case, func, select

from cukiln.app.service import Service
from cukiln.core.plan.steps import Step
from cukiln.core.states import OPEN_STEPS, BuildStatus, StepRole, StepState
from cukiln.store.database import Record
from cukiln.store.tables.builds import cells, steps


@dataclass
class Square:
    total: int
    done: int
    reused: int
    is_over: bool
    running: int = 0
    failed: int = 0
    may_grow: bool = False
    """Its variant's driver may yet ask for more."""

    @property
    def state(self) -> StepState:
        if self.failed:
            return StepState.FAILED
        if self.may_grow:
            return StepState.RUNNING
        if self.done == self.total:
            return StepState.SUCCEEDED
        if self.is_over:
            return StepState.SKIPPED
        return StepState.RUNNING if self.running or self.done > self.reused else StepState.QUEUED


def squares(service: Service, build: Record) -> dict[tuple[str, str], Square]:
    """By variant and arch."""
    is_done = cells.c.pending == 0
    done, reused = (func.count(case((it, 1))) for it in (is_done, is_done & ~cells.c.compiled))
    place = (cells.c.variant, cells.c.arch)
    counts = select(*place, func.count(), done, reused).filter_by(build=build.seq).group_by(*place)
    notable = select(steps.c.state, steps.c.spec).where(
        steps.c.build == build.seq, steps.c.state.in_((StepState.RUNNING, StepState.FAILED))
    )
    drivers = select(steps.c.spec).where(
        steps.c.build == build.seq, steps.c.role == StepRole.DRIVER, steps.c.state.in_(OPEN_STEPS)
    )
    is_over = BuildStatus(build.status).is_final
    with service.database.read() as connection:
        growing = {Step.model_validate_json(spec).variant for spec in connection.scalars(drivers)}
        found = {
            (row[0], row[1]): Square(row[2], row[3], row[4], is_over, may_grow=row[0] in growing)
            for row in connection.execute(counts)
        }
        # A set, since a source may have a step for each kind of output.
        marked = {
            (state, cell)
            for state, spec in connection.execute(notable)
            for cell in Step.model_validate_json(spec).cells
        }
    for state, cell in marked:
        if square := found.get((cell.variant, cell.arch)):
            square.failed += state == StepState.FAILED
            square.running += state == StepState.RUNNING
    return found
