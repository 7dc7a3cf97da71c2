"""Adds the steps that a running action asks for to a build, and follows them there."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from sqlalchemy import Connection, bindparam, exists, select

from cukiln.app.engine.dispatch import Dispatch
from cukiln.app.engine.entries import NewSteps
from cukiln.app.engine.ledger import Ledger
from cukiln.app.engine.locking import commit_to
from cukiln.app.engine.records import decode_problems, read_steps
from cukiln.app.engine.stage import Stage
from cukiln.app.service import Service
from cukiln.core.actions.action import Result
from cukiln.core.plan.steps import Cell, Step
from cukiln.core.problems import Problem
from cukiln.core.request import Request
from cukiln.core.states import ON_A_RUN, Reuse
from cukiln.protocol.messages import Lease
from cukiln.store.database import RaceLostError
from cukiln.store.tables.builds import builds, runs, steps

_IS_HELD = exists().where(runs.c.id == steps.c.run, runs.c.attempt_token == bindparam("token"))
_WAITING_STEPS = (
    select(steps.c.build, steps.c.name, builds.c.revision)
    .join(builds, builds.c.seq == steps.c.build)
    .where(steps.c.run == bindparam("run"), steps.c.state.in_(ON_A_RUN), _IS_HELD)
    .order_by(steps.c.build, steps.c.name)
)
_NEWLY_ENDED = select(*steps.c["name", "settled", "result", "reuse"]).where(
    steps.c.build == bindparam("build"), steps.c.settled > bindparam("seen")
)


@dataclass
class _Host:
    """The build that holds the children, and the step there whose children they are."""

    seq: int
    parent: Step
    request: Request
    warned: set[str]
    """The codes of the warnings that the parent has."""
    cells: Counter[Cell] = field(default_factory=Counter)
    """How many of the children there cover each."""
    seen: int = 0
    """How many of the build's steps had ended at the last look."""


class ChildSteps:
    """One attempt's children. Builds may share the parent's run, and then one of them hosts them.

    If that build is cancelled or starts over, the children under way move to the next.
    """

    def __init__(self, service: Service, stages: Sequence[Stage], lease: Lease) -> None:
        self._service, self._stages, self._lease = service, stages, lease
        self._host: _Host | None = None
        self._open: dict[str, Step] = {}

    def add(self, new: Sequence[Step]) -> None:
        self._open |= {step.name: step for step in new}
        self._commit(new, ())

    def ended(self) -> dict[str, tuple[Result, Reuse | None]]:
        if (host := self._host) is None or not self._open:
            return {}
        with self._service.database.read() as connection:
            is_hosted = (host.seq, host.parent.name) in self._waiting_steps(connection)
            rows = connection.execute(_NEWLY_ENDED, {"build": host.seq, "seen": host.seen}).all()
        if not is_hosted:
            self.add([])
            return {}
        host.seen = max((row.settled for row in rows), default=host.seen)
        results, succeeded = {}, []
        for row in rows:
            label = row.name.removeprefix(f"{host.parent.name}@")
            if row.result and label != row.name and (step := self._open.pop(label, None)):
                result = Result.model_validate_json(row.result)
                results[label] = (result, row.reuse)
                succeeded += [step] if result.succeeded else []
        if self._warnings(host, (), succeeded):
            self._commit((), succeeded)
        return results

    def withdraw(self, step: Step, result: Result) -> None:
        host = self._host
        assert host, "no step has ended"
        step, place = step.under(host.parent), (host.seq, host.parent.name)
        host.cells.subtract(step.cells)
        shared = [cell for cell in step.cells if host.cells[cell]]

        def withdraw(ledger: Ledger) -> None:
            if place not in self._waiting_steps(ledger.connection):
                raise RaceLostError
            ledger.withdraw(step, result, shared)

        while True:
            with self._service.database.read() as connection:
                revision = self._waiting_steps(connection).get(place)
            with suppress(RaceLostError):
                if revision is not None:
                    commit_to(self._service.database, host.seq, revision, withdraw)
                return

    def _commit(self, new: Sequence[Step], succeeded: Sequence[Step]) -> None:
        while True:
            with suppress(RaceLostError):
                return self._try_commit(new, succeeded)

    def _try_commit(self, new: Sequence[Step], succeeded: Sequence[Step]) -> None:
        service, host = self._service, self._host
        with service.database.read() as connection:
            if not (waiting := self._waiting_steps(connection)):
                return
            earlier = []
            if host is None or (host.seq, host.parent.name) not in waiting:
                host, new = _host_at(connection, *next(iter(waiting))), list(self._open.values())
                # Those that an earlier attempt left there.
                earlier = read_steps(connection, host.seq, steps.c.parent == host.parent.name)
        cells = {cell for each in earlier for cell in each.step.cells}
        place = (host.seq, host.parent.name)
        named = [step.under(host.parent) for step in new]
        rows, dispatch = (
            NewSteps(host.request, named),
            Dispatch(service, host.seq, host.request, named),
        )
        warnings = self._warnings(host, new, succeeded)

        def add(ledger: Ledger) -> None:
            if place not in self._waiting_steps(ledger.connection):
                raise RaceLostError
            if earlier:
                ledger.remove(steps.c.parent == host.parent.name)
                ledger.drop_cells(cells)
            if host is not self._host:
                host.seen = ledger.state.steps_settled
            ledger.add(rows)
            ledger.report(warnings)
            if not dispatch.apply(ledger):
                raise RaceLostError

        commit_to(service.database, host.seq, waiting[place], add)
        self._host = host
        host.cells.update(cell for step in named for cell in step.cells)
        host.warned.update(warning.code for warning in warnings)
        service.broker.nudge(dispatch.ready)

    def _warnings(
        self, host: _Host, added: Sequence[Step], succeeded: Sequence[Step]
    ) -> list[Problem]:
        reviews = (
            each.review(host.request, host.parent, added, succeeded) for each in self._stages
        )
        return [
            warning for review in reviews for warning in review if warning.code not in host.warned
        ]

    def _waiting_steps(self, connection: Connection) -> dict[tuple[int, str], int]:
        """The steps that wait for this attempt, each with its build's revision."""
        rows = connection.execute(
            _WAITING_STEPS, {"run": self._lease.run, "token": self._lease.token}
        )
        return {(build, name): revision for build, name, revision in rows}


def _host_at(connection: Connection, seq: int, name: str) -> _Host:
    (parent,) = read_steps(connection, seq, steps.c.name == name)
    row = connection.execute(select(builds.c.request, builds.c.warnings).filter_by(seq=seq)).one()
    warned = {each.code for each in decode_problems(row.warnings) if each.step == name}
    return _Host(seq, parent.step, Request.model_validate_json(row.request), warned)
