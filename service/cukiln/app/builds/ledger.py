"""Keeps one build's books inside a transaction: its steps, counts, artifacts and end."""

import json
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, exists, insert, select, update

from cukiln.app.monitoring import tallies
from cukiln.core.actions.action import Result
from cukiln.core.plan.steps import Cell, Step
from cukiln.core.problems import Problem
from cukiln.core.states import OPEN_STEPS, BuildStatus, Reuse, RunState, StepState
from cukiln.core.toolchains.choice import requirement
from cukiln.store.database import Record, batches, upsert
from cukiln.store.tables.builds import artifacts, builds, cells, needs, runs, steps

_THE_STEP = (steps.c.build == bindparam("of")) & (steps.c.name == bindparam("step"))
UPDATE_STEP = update(steps).where(_THE_STEP)
_UPDATE_CELL = update(cells).where(
    cells.c.build == bindparam("of"),
    cells.c.source == bindparam("its_source"),
    cells.c.variant == bindparam("its_variant"),
    cells.c.arch == bindparam("its_arch"),
)


class Outcome(NamedTuple):
    step: Step
    result: Result
    reuse: Reuse | None

    @property
    def compiled_cells(self) -> list[Cell]:
        archs = () if self.reuse else self.result.compiled
        return [cell for cell in self.step.cells if archs is None or cell.arch in archs]


def encode_problems(problems: Iterable[Problem]) -> str:
    return json.dumps([asdict(problem) for problem in problems])


def decode_problems(encoded: str) -> list[Problem]:
    return [Problem(**fields) for fields in json.loads(encoded)]


class Ledger:
    """`row` is the build's row; change it at will, and `save` it before the commit."""

    def __init__(self, connection: Connection, build: Record) -> None:
        self.connection = connection
        self.seq: int = build.seq
        self.row: dict[str, Any] = build._asdict()
        self._stored = dict(self.row)

    @property
    def has_open_steps(self) -> bool:
        return bool(self.row["steps_settled"] < self.row["steps_total"])

    def save(self) -> None:
        self.row["version"] += 1
        changes = {name: value for name, value in self.row.items() if value != self._stored[name]}
        self.connection.execute(update(builds).where(builds.c.seq == self.seq), changes)
        self._stored = dict(self.row)

    def steps_in(self, *states: StepState) -> Sequence[Record]:
        wanted = select(steps).where(steps.c.build == self.seq, steps.c.state.in_(states))
        return self.connection.execute(wanted).all()

    def warn(self, warnings: Iterable[Problem]) -> None:
        known = decode_problems(self.row["warnings"])
        self.row["warnings"] = encode_problems(dict.fromkeys([*known, *warnings]))

    def blame(self, errors: Iterable[Problem]) -> None:
        known = decode_problems(self.row["errors"])
        self.row["errors"] = encode_problems(dict.fromkeys([*known, *errors]))

    def report(self, problems: Sequence[Problem]) -> bool:
        """Records errors and warnings alike, and returns whether none is an error."""
        errors = [problem for problem in problems if problem.severity == "error"]
        self.blame(errors)
        self.warn(problem for problem in problems if problem.severity == "warning")
        return not errors

    def add_steps(self, new: Sequence[Step]) -> None:
        """A step's inputs must be among the steps that are added with it."""
        needed = {step.name: {source.step for source in step.inputs} for step in new}
        toolchain = json.loads(self.row["request"]).get("toolchain_name")
        step_rows = [
            {
                "build": self.seq,
                "name": step.name,
                "state": StepState.WAITING if step.inputs else StepState.RELEASED,
                "spec": step.model_dump_json(exclude_defaults=True),
                "lane": step.action.lane,
                "requires": step.requires or requirement(toolchain, step.action.toolchain),
                "waiting_for": len(needed[step.name]),
            }
            for step in new
        ]
        need_rows = [
            {"build": self.seq, "needed": other, "step": name}
            for name, others in needed.items()
            for other in others
        ]
        for table, rows in ((steps, step_rows), (needs, need_rows)):
            if rows:
                self.connection.execute(insert(table), rows)
        self.row["steps_total"] += len(new)
        self._count(Counter(cell for step in new for cell in step.cells), set())

    def settle(self, outcomes: Sequence[Outcome]) -> None:
        """Records results, publishes their artifacts and releases the steps that waited."""
        self._close(
            {
                "step": step.name,
                "state": StepState.SUCCEEDED if result.succeeded else StepState.FAILED,
                "result": result.model_dump_json(exclude_defaults=True),
                "reuse": reuse,
            }
            for step, result, reuse in outcomes
        )
        # A failed driver has outputs too: the files that its recipe names, such as a log.
        self._publish(outcomes)
        good = [outcome for outcome in outcomes if outcome.result.succeeded]
        self._release([outcome.step.name for outcome in good])
        done = Counter[Cell]()
        done.subtract(cell for outcome in good for cell in outcome.step.cells)
        self._count(done, {cell for outcome in good for cell in outcome.compiled_cells})
        self.row["plain_steps"] += sum(outcome.result.plain is not None for outcome in good)
        if failed := [step.name for step, result, _ in outcomes if not result.succeeded]:
            self._skip_dependants(failed)
        if failed or not self.has_open_steps:
            self.row["dirty"] = True

    def end(self, status: BuildStatus) -> None:
        """Skips what is left, and cancels each run that no other build wants."""
        left = self.steps_in(*OPEN_STEPS) if self.has_open_steps else []
        self._close({"step": step.name, "state": StepState.SKIPPED} for step in left)
        self.cancel_unwanted(left)
        now = time.time()
        started = self.row["started_at"] or now
        self.row.update(status=status, dirty=False, started_at=started, finished_at=now)
        tallies.build_ended(self.connection, self.row)

    def cancel_unwanted(self, given_up: Iterable[Record]) -> None:
        """Cancels the runs of these steps, but for those that an open step still waits for."""
        wanted = exists().where(steps.c.run == runs.c.id, steps.c.state.in_(OPEN_STEPS))
        for batch in batches({step.run for step in given_up if step.run}):
            self.connection.execute(
                update(runs).where(runs.c.id.in_(batch), ~wanted),
                {"state": RunState.CANCELLED, "shared_as": None, "attempt_token": None},
            )

    def _close(self, changes: Iterable[dict[str, Any]]) -> None:
        first = self.row["steps_settled"] + 1
        rows = [{"of": self.seq, "settled": n, **row} for n, row in enumerate(changes, first)]
        if rows:
            self.connection.execute(UPDATE_STEP, rows)
            self.row["steps_settled"] += len(rows)

    def _publish(self, outcomes: Sequence[Outcome]) -> None:
        rows = {
            path: {
                "build": self.seq,
                "path": path,
                "sha256": entry.content,
                "size": entry.size,
                "executable": entry.kind == "executable",
                "step": step.name,
                "link": link,
            }
            for step, result, _ in outcomes
            for path, entry, link in step.published(result)
        }
        upsert(self.connection, artifacts, list(rows.values()))

    def _dependants(self, names: Iterable[str]) -> Counter[str]:
        found = Counter[str]()
        for batch in batches(names):
            waiting = select(needs.c.step).where(
                needs.c.build == self.seq, needs.c.needed.in_(batch)
            )
            found.update(self.connection.scalars(waiting))
        return found

    def _release(self, succeeded: Sequence[str]) -> None:
        for name, count in self._dependants(succeeded).items():
            key = {"of": self.seq, "step": name}
            lower = UPDATE_STEP.values(waiting_for=steps.c.waiting_for - count)
            if self.connection.scalar(lower.returning(steps.c.waiting_for), key) == 0:
                self.connection.execute(UPDATE_STEP, key | {"state": StepState.RELEASED})
                self.row["dirty"] = True

    def _skip_dependants(self, names: Sequence[str]) -> None:
        while names:
            waiting = {step.name for step in self.steps_in(StepState.WAITING)}
            names = sorted(waiting & self._dependants(names).keys())
            self._close({"step": name, "state": StepState.SKIPPED} for name in names)

    def _count(self, change: Counter[Cell], compiled: set[Cell]) -> None:
        """Changes how many steps each cell waits for, and the build's counts with it."""
        known: dict[Cell, Record] = {}
        for batch in batches({cell.source for cell in change}):
            rows = select(cells).where(cells.c.build == self.seq, cells.c.source.in_(batch))
            known |= {Cell(r.variant, r.source, r.arch): r for r in self.connection.execute(rows)}
        added, changed = [], []
        for cell, difference in change.items():
            if (before := known.get(cell)) is None:
                added.append({"build": self.seq, **cell._asdict(), "pending": difference})
                continue
            pending, ran = before.pending + difference, before.compiled or cell in compiled
            key = {f"its_{name}": value for name, value in cell._asdict().items()}
            changed.append({"of": self.seq, **key, "pending": pending, "compiled": ran})
            was_done, is_done = before.pending == 0, pending == 0
            self.row["compiles_done"] += is_done - was_done
            self.row["compiles_reused"] += (is_done and not ran) - (
                was_done and not before.compiled
            )
        self.row["compiles_total"] += len(added)
        if added:
            self.connection.execute(insert(cells), added)
        if changed:
            self.connection.execute(_UPDATE_CELL, changed)
