"""Adds a running driver's compiles to a build that wants the driver, and follows them there."""

from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, exists, select

from cukiln.app.builds.dispatch import dispatch
from cukiln.app.builds.driven import forget_compiles
from cukiln.app.builds.ledger import Ledger, decode_problems
from cukiln.app.service import Service
from cukiln.app.work.leases import Lease
from cukiln.core.actions.action import Result
from cukiln.core.drivers.archs import names_archs, unasked_archs
from cukiln.core.drivers.record import under
from cukiln.core.plan.steps import Step
from cukiln.core.request import Request
from cukiln.core.states import OPEN_STEPS, StepState
from cukiln.store.tables.builds import builds, runs, steps

_NEWS = select(steps.c.name, steps.c.settled, steps.c.result).where(
    steps.c.build == bindparam("build"), steps.c.settled > bindparam("seen")
)


class DrivenSteps:
    """One attempt's compiles. Builds may share a driver: one hosts them, the others adopt them.

    If the host is cancelled or starts over, the compiles under way move to the next such build.
    """

    def __init__(self, service: Service, lease: Lease) -> None:
        self._service = service
        self._lease = lease
        self._host: tuple[int, str, Request] | None = None
        self._open: dict[str, Step] = {}
        self._seen = 0
        self._saw_default = False

    def add(self, new: Sequence[Step], succeeded: Sequence[Step] = ()) -> None:
        """Takes steps that are named by label. Does nothing once the lease is lost.

        The archs of the new steps, and of those that `succeeded`, are held to the request's.
        """
        self._open |= {step.name: step for step in new}
        with self._service.database.write() as connection:
            wanting = self._wanting(connection)
            if not wanting:
                return
            stays = self._host is not None and self._host[:2] in wanting
            seq, driver = self._host[:2] if self._host and stays else wanting[0]
            build = connection.execute(select(builds).where(builds.c.seq == seq)).one()
            ledger = Ledger(connection, build)
            if self._host is None or not stays:
                forget_compiles(ledger, driver)
                self._host = (seq, driver, Request.model_validate_json(build.request))
                self._seen, new = ledger.row["steps_settled"], list(self._open.values())
            named = [under(driver, step) for step in new]
            ledger.add_steps(named)
            told = {(each.code, each.step) for each in decode_problems(ledger.row["warnings"])}
            unasked = unasked_archs(self._host[2], driver, [*filter(names_archs, new), *succeeded])
            ledger.warn(each for each in unasked if (each.code, each.step) not in told)
            names = {step.name for step in named}
            released = [row for row in ledger.steps_in(StepState.RELEASED) if row.name in names]
            ready = dispatch(self._service, ledger, self._host[2], released)
            ledger.save()
        self._service.broker.nudge(ready)

    def ended(self) -> dict[str, Result]:
        """The results that are new, by label."""
        if self._host is None or not self._open:
            return {}
        seq, driver, _ = self._host
        with self._service.database.read() as connection:
            rows = connection.execute(_NEWS, {"build": seq, "seen": self._seen}).all()
            # Asked second: if the host has started over, those rows are of another driver's.
            is_hosted = (seq, driver) in self._wanting(connection)
        if not is_hosted:
            self.add([])
            return {}
        self._seen = max((row.settled for row in rows), default=self._seen)
        results, by_default = {}, []
        for row in rows:
            label = row.name.removeprefix(f"{driver}@")
            if row.result and label != row.name and (step := self._open.pop(label, None)):
                results[label] = Result.model_validate_json(row.result)
                if results[label].succeeded and step.archs and not names_archs(step):
                    by_default.append(step)
        if by_default and not self._saw_default:
            self._saw_default = True
            self.add([], by_default)
        return results

    def _wanting(self, connection: Connection) -> list[tuple[int, str]]:
        held = exists().where(
            runs.c.id == self._lease.run, runs.c.attempt_token == self._lease.token
        )
        on_run = select(steps.c.build, steps.c.name).where(
            steps.c.run == self._lease.run, steps.c.state.in_(OPEN_STEPS), held
        )
        rows = connection.execute(on_run.order_by(steps.c.build, steps.c.name))
        return [(row.build, row.name) for row in rows]
