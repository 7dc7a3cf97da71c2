"""Keeps one build's books inside a transaction: its steps, counts, artifacts and end."""

import time
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, fields
from itertools import groupby

from sqlalchemy import ColumnElement, Connection, bindparam, delete, exists, insert, select, update

from cukiln.app.engine import cells, tallies
from cukiln.app.engine.entries import NewSteps, Outcome
from cukiln.app.engine.records import StepRecord, decode_problems, encode_problems, read_steps
from cukiln.core.actions.action import HostCompiles, Result
from cukiln.core.plan.steps import Cell, Step
from cukiln.core.problems import Problem
from cukiln.core.states import ACTIVE, NO_RUN, OPEN_STEPS, BuildStatus, RunState, StepState
from cukiln.protocol.messages import Outlook
from cukiln.store import prepared
from cukiln.store.database import batches, upsert
from cukiln.store.tables.builds import artifacts, builds, needs, runs, steps

_THE_BUILD = builds.c.seq == bindparam("of")
_UPDATE_BUILD = update(builds).where(_THE_BUILD)
UPDATE_STEP = update(steps).where(
    steps.c.build == bindparam("of"), steps.c.name == bindparam("step")
)
_ONE_LESS = UPDATE_STEP.values(waiting_for=steps.c.waiting_for - bindparam("ended")).returning(
    steps.c.waiting_for, steps.c.state
)
_DEPENDANTS = select(needs.c.step).where(
    needs.c.build == bindparam("of"), needs.c.needed.in_(bindparam("names"))
)
_INSERT_STEPS, _INSERT_NEEDS = insert(steps), insert(needs)
_OUTLOOKS = (
    select(runs.c.outlook)
    .join(steps, steps.c.run == runs.c.id)
    .where(steps.c.build == bindparam("of"), steps.c.state == StepState.RUNNING)
    .where(runs.c.outlook.is_not(None))
)


@dataclass
class BuildState:
    """The columns of a build that change as its steps do. The table says what each means."""

    status: str
    planned: bool
    dirty: bool
    wakeups: int
    revision: int
    version: int
    steps_total: int
    steps_settled: int
    compiles_total: int
    compiles_done: int
    compiles_reused: int
    host_compiles_total: int
    host_compiles_done: int
    host_compiles_reused: int
    plain_steps: int
    likenesses: int
    cost_left: float
    cost_done: float
    seconds_spent: float
    avoids_until: float | None
    started_at: float | None
    finished_at: float | None

    @property
    def is_active(self) -> bool:
        return self.status in ACTIVE

    @property
    def has_open_steps(self) -> bool:
        return self.steps_settled < self.steps_total

    def add_host_compiles(self, counts: HostCompiles, *, all_reused: bool = False) -> None:
        self.host_compiles_total += counts.total
        self.host_compiles_done += counts.done
        self.host_compiles_reused += counts.done if all_reused else counts.reused

    def forget_host_compiles(self) -> None:
        self.host_compiles_total = self.host_compiles_done = self.host_compiles_reused = 0


STATE_COLUMNS = [builds.c[field.name] for field in fields(BuildState)]


def _is_plain_nvcc(step: Step, result: Result) -> bool:
    return result.plain is not None and step.action.kind == "compile"


class Ledger:
    """The transaction must hold the build's lock: see `locking`, which also saves `state`."""

    def __init__(self, connection: Connection, seq: int, state: BuildState) -> None:
        self.connection, self.seq, self.state = connection, seq, state
        self.was_woken = False
        """A step has ended here in a way that `advance` must act on."""
        self._stored = dict(vars(state))

    def save(self) -> None:
        if changes := {k: v for k, v in vars(self.state).items() if v != self._stored[k]}:
            self.store(**changes | {"version": self._stored["version"] + 1})
        if "finished_at" in changes:
            tallies.build_ended(self.connection, self.seq)

    def store(self, **columns: object) -> None:
        """Writes columns of the build that are not in `state`."""
        prepared.run(self.connection, _UPDATE_BUILD, {"of": self.seq, **columns})
        self.touch()

    def touch(self) -> None:
        """Tells those who watch the build that it has changed."""
        self.state.version = self._stored["version"] + 1

    def report(self, problems: Sequence[Problem], withdrawn: Collection[str] = ()) -> None:
        """Adds errors and warnings, after dropping the warnings whose codes are `withdrawn`."""
        if not problems and not withdrawn:
            return
        stored = select(builds.c.errors, builds.c.warnings).filter_by(seq=self.seq)
        errors, warnings = map(decode_problems, self.connection.execute(stored).one())
        every = [*errors, *(each for each in warnings if each.code not in withdrawn), *problems]
        self.store(
            errors=encode_problems(dict.fromkeys(p for p in every if p.severity == "error")),
            warnings=encode_problems(dict.fromkeys(p for p in every if p.severity != "error")),
        )

    def mark_running(self, now: float) -> None:
        self.state.status = BuildStatus.RUNNING
        self.state.started_at = self.state.started_at or now

    def add(self, new: NewSteps) -> None:
        for statement, rows in ((_INSERT_STEPS, new.rows), (_INSERT_NEEDS, new.needs)):
            if rows:
                self.connection.execute(statement, [row | {"build": self.seq} for row in rows])
        self.state.steps_total += len(new.rows)
        self._count(new.cells, set())

    def settle(self, outcomes: Sequence[Outcome], needed: Collection[str] | None = None) -> None:
        """Records results, publishes their artifacts and releases the steps that waited.

        `needed` names those that any step waits for, if the caller knows.
        """
        if not outcomes:
            return
        self._close(outcome.row for outcome in outcomes)
        published = {path: row for each in outcomes for path, row in each.artifacts.items()}
        upsert(self.connection, artifacts, [r | {"build": self.seq} for r in published.values()])
        self.report([warning for each in outcomes for warning in each.result.warnings])
        good = [outcome for outcome in outcomes if outcome.result.succeeded]
        names = (outcome.step.name for outcome in good)
        released = self._release([name for name in names if needed is None or name in needed])
        done = Counter[Cell]()
        done.subtract(cell for outcome in good for cell in outcome.step.cells)
        self._count(done, {cell for outcome in good for cell in outcome.compiled})
        self.state.plain_steps += sum(_is_plain_nvcc(each.step, each.result) for each in good)
        self.state.likenesses += sum(bool(each.result.likenesses) for each in good)
        for outcome in outcomes:
            if counts := outcome.result.host_compiles:
                is_cached = outcome.row["reuse"] in NO_RUN
                self.state.add_host_compiles(counts, all_reused=is_cached)
        if failed := [outcome.step.name for outcome in outcomes if not outcome.result.succeeded]:
            self._skip_dependants(failed)
        if released or failed or not self.state.has_open_steps:
            self.state.dirty = self.was_woken = True
            self.state.wakeups += 1

    def remove(self, which: ColumnElement[bool]) -> None:
        """Takes steps out of the build, with their artifacts. The caller drops their cells."""
        left = read_steps(self.connection, self.seq, which, steps.c.state.in_(OPEN_STEPS))
        names = select(steps.c.name).filter_by(build=self.seq).where(which)
        for column in (needs.c.step, artifacts.c.step):
            theirs = delete(column.table).filter_by(build=self.seq).where(column.in_(names))
            self.connection.execute(theirs)
        self.connection.execute(delete(steps).filter_by(build=self.seq).where(which))
        # The total stays as it is, since the count of settled steps also orders the log.
        self.state.steps_settled += len(left)
        self.state.cost_left -= sum(each.cost for each in left)
        self.cancel_unwanted(left)

    def withdraw(self, step: Step, result: Result, shared: Collection[Cell]) -> None:
        """Takes out a step that has ended. `shared` are those of its cells that others cover."""
        self.remove(steps.c.name == step.name)
        if result.warnings:
            stored = self.connection.scalar(select(builds.c.warnings).filter_by(seq=self.seq))
            kept = (each for each in decode_problems(stored) if each not in result.warnings)
            self.store(warnings=encode_problems(kept))
        if result.succeeded:
            self.state.plain_steps -= _is_plain_nvcc(step, result)
            self.state.likenesses -= bool(result.likenesses)
        else:
            self._count(Counter(dict.fromkeys(shared, -1)), set())
        self.drop_cells(set(step.cells).difference(shared))

    def drop_cells(self, dropped: Collection[Cell] | None) -> None:
        """None drops them all."""
        state, counts = self.state, cells.drop(self.connection, self.seq, dropped)
        state.compiles_total, state.compiles_done, state.compiles_reused = counts

    def end(self, status: BuildStatus) -> None:
        """Skips what is left, and cancels each run that no other build wants."""
        left = read_steps(self.connection, self.seq, steps.c.state.in_(OPEN_STEPS))
        if left:
            # A driver that is stopped gives no result, so its last report stands.
            for outlook in self.connection.scalars(_OUTLOOKS, {"of": self.seq}):
                self.state.add_host_compiles(Outlook.model_validate_json(outlook).host_compiles)
        self._close({"step": step.name, "state": StepState.SKIPPED} for step in left)
        self.cancel_unwanted(left)
        state, now = self.state, time.time()
        state.status, state.dirty = status, False
        state.started_at, state.finished_at = state.started_at or now, now

    def cancel_unwanted(self, given_up: Iterable[StepRecord]) -> None:
        """Cancels the runs of these steps, but for those that an open step still waits for."""
        wanted = exists().where(steps.c.run == runs.c.id, steps.c.state.in_(OPEN_STEPS))
        for batch in batches(sorted({step.run for step in given_up if step.run})):
            # Locked first, so that the next statement sees every build that has joined them.
            theirs = runs.c.id.in_(batch)
            self.connection.execute(
                select(runs.c.id).where(theirs).order_by("id").with_for_update()
            )
            self.connection.execute(
                update(runs).where(theirs, ~wanted),
                {"state": RunState.CANCELLED, "shared_as": None, "attempt_token": None},
            )

    def _close(self, changes: Iterable[dict[str, object]]) -> None:
        first = self.state.steps_settled + 1
        rows = [{"of": self.seq, "settled": n, **row} for n, row in enumerate(changes, first)]
        # One statement sets the same columns in every row, and only some steps bring a `why`.
        for _, alike in groupby(rows, key=set):
            prepared.run(self.connection, UPDATE_STEP, *alike)
        self.state.steps_settled += len(rows)

    def _dependants(self, names: Iterable[str]) -> Counter[str]:
        found = Counter[str]()
        for batch in batches(names):
            found.update(self.connection.scalars(_DEPENDANTS, {"of": self.seq, "names": batch}))
        return found

    def _release(self, succeeded: Sequence[str]) -> bool:
        has_released = False
        for name, count in self._dependants(succeeded).items():
            key = {"of": self.seq, "step": name}
            after = self.connection.execute(_ONE_LESS, key | {"ended": count}).one()
            if after.waiting_for == 0 and after.state == StepState.WAITING:
                self.connection.execute(UPDATE_STEP, key | {"state": StepState.RELEASED})
                has_released = True
        return has_released

    def _skip_dependants(self, names: Sequence[str]) -> None:
        waiting = select(steps.c.name).filter_by(build=self.seq, state=StepState.WAITING)
        while dependants := self._dependants(names):
            names = sorted(dependants.keys() & set(self.connection.scalars(waiting)))
            self._close({"step": name, "state": StepState.SKIPPED} for name in names)

    def _count(self, change: Counter[Cell], compiled: set[Cell]) -> None:
        more = cells.count(self.connection, self.seq, change, compiled)
        self.state.compiles_total += more.total
        self.state.compiles_done += more.done
        self.state.compiles_reused += more.reused
