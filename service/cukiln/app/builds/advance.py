"""Moves a build on as far as it goes without a worker: plan, look up, queue, conclude."""

import logging
from collections import Counter
from collections.abc import Sequence

from pydantic import TypeAdapter
from sqlalchemy import Connection, select
from sqlalchemy.exc import OperationalError

from cukiln.app.builds import amending, conclude, driven, views
from cukiln.app.builds.dispatch import dispatch
from cukiln.app.builds.ledger import Ledger, decode_problems, encode_problems
from cukiln.app.documents import LeftOut
from cukiln.app.intake.gathering import SOURCE_STEP, gaps_in, read_fetched
from cukiln.app.intake.resolve import next_plan, resolve
from cukiln.app.intake.toolchain_changes import with_known_packages
from cukiln.app.service import Service
from cukiln.app.testing import reporting, staging
from cukiln.core.actions.action import Result
from cukiln.core.plan.next_steps import SOLVE_STEP, SOLVED_LOCK
from cukiln.core.plan.steps import Plan
from cukiln.core.problems import CukilnError, Problem, RefusedError
from cukiln.core.request import Request
from cukiln.core.states import BuildStatus, StepState
from cukiln.store.database import Record
from cukiln.store.outage import OutageError
from cukiln.store.tables.builds import builds

MOST_FAILURES = 20
"""A build goes on past a failure, to keep what it can, but stops at this many."""

_LEFT_OUT = TypeAdapter(list[LeftOut])
log = logging.getLogger(__name__)


def advance(service: Service, seq: int) -> None:
    """Safe to call at any time, from any process."""
    try:
        with service.database.write() as connection:
            behind = select(builds).where(builds.c.seq == seq, builds.c.dirty)
            build = connection.execute(behind).first()
            ready = Advance(service, connection, build).run() if build else Counter[str]()
    except (OperationalError, OutageError, OSError):
        # An outage passes, and the sweeper then tries again.
        raise
    except Exception as error:
        log.exception("Could not advance build number %s", seq)
        fault = Problem("error", "internal", f"The service failed: {error!r}.", "See its log.")
        _stop(service, seq, BuildStatus.ERROR, fault)
    else:
        service.broker.nudge(ready)


def cancel(service: Service, seq: int) -> None:
    _stop(service, seq, BuildStatus.CANCELLED)


def _stop(service: Service, seq: int, status: BuildStatus, *errors: Problem) -> None:
    with service.database.write() as connection:
        build = connection.execute(select(builds).where(builds.c.seq == seq)).one()
        if not BuildStatus(build.status).is_final:
            ledger = Ledger(connection, build)
            ledger.blame(errors)
            ledger.end(status)
            ledger.save()


class Advance:
    def __init__(self, service: Service, connection: Connection, build: Record) -> None:
        self._service = service
        self._ledger = Ledger(connection, build)
        self._request = Request.model_validate_json(build.request)

    def add(self, plan: Plan) -> None:
        with self._service.blobs.batch():
            for content in plan.blobs.values():
                self._service.blobs.put(content)
        self._ledger.add_steps(list(plan.steps.values()))
        self._ledger.warn(plan.warnings)
        left_out = _LEFT_OUT.dump_json(views.summarise_left_out(plan.left_out)).decode()
        self._ledger.row.update(planned=plan.is_last, left_out=left_out)

    def run(self) -> Counter[str]:
        """Returns how many runs became ready in each lane."""
        ledger, ready = self._ledger, Counter[str]()
        try:
            while not BuildStatus(ledger.row["status"]).is_final and self._move(ready):
                pass
        except OutageError:
            raise
        except CukilnError as error:
            refused = isinstance(error, RefusedError)
            ledger.blame([error.problem()])
            ledger.row["refused"] = refused
            ledger.end(BuildStatus.FAILED if refused else BuildStatus.ERROR)
        ledger.row["dirty"] = False
        ledger.save()
        return ready

    def _move(self, ready: Counter[str]) -> bool:
        ledger = self._ledger
        if released := ledger.steps_in(StepState.RELEASED):
            ready += dispatch(self._service, ledger, self._request, released)
        elif failed := reporting.without_runs(driven.failures(ledger)):
            return self._fail_or_amend(failed)
        elif ledger.has_open_steps:
            return False
        elif ledger.row["planned"]:
            if staging.waits_for_fleet(ledger, self._request):
                return False
            self._test_or_end()
        else:
            self._plan()
        return True

    def _fail_or_amend(self, failed: Sequence[Record]) -> bool:
        """True if the build starts again."""
        blobs, ledger = self._service.blobs, self._ledger
        status, amendments = conclude.record_failures(blobs, ledger, self._request, failed)
        names = [row.name for row in failed]
        if changed := amending.amended(blobs, ledger, self._request, amendments, names):
            amending.start_over(ledger)
            self._request = with_known_packages(blobs, ledger.connection, changed)
            self._change()
            ledger.row["refused"] = False
            self.add(next_plan(blobs, self._request, {}))
            return True
        self._blame_gaps()
        if not ledger.has_open_steps or len(failed) >= MOST_FAILURES:
            ledger.end(status)
        return False

    def _test_or_end(self) -> None:
        blobs, ledger, request = self._service.blobs, self._ledger, self._request
        if staging.add_next_steps(blobs, ledger, request):
            return
        if ending := conclude.check(self._service, ledger, request):
            ledger.end(reporting.conclude(blobs, ledger, request, ending))

    def _plan(self) -> None:
        finished = {
            step.name: Result.model_validate_json(step.result).outputs
            for step in self._ledger.steps_in(StepState.SUCCEEDED)
        }
        blobs, request = self._service.blobs, self._request
        if request.pending:
            # First, so that a build that is now refused still shows its commit.
            if request.git and SOURCE_STEP in finished:
                commit = read_fetched(blobs, finished, SOURCE_STEP).commit
                self._change(git=request.git.model_copy(update={"commit": commit}))
            asked, reviewed = request.pending.asked, request.pending.reviewed
            request = resolve(blobs, asked, finished, request.untrusted, reviewed)
            self._request = with_known_packages(blobs, self._ledger.connection, request)
            self._change()
        elif request.unsolved_packages:
            self._change(toolchain=finished[SOLVE_STEP][SOLVED_LOCK].content, unsolved_packages=())
        self.add(next_plan(blobs, self._request, finished))

    def _change(self, **fields: object) -> None:
        self._request = self._request.model_copy(update=fields)
        self._ledger.row["request"] = self._request.model_dump_json()

    def _blame_gaps(self) -> None:
        """An empty submodule or an LFS pointer was a warning, until something failed for it."""
        ledger = self._ledger
        said = "\n".join(error.message for error in decode_problems(ledger.row["errors"]))
        causes = gaps_in(self._service.blobs, self._request.source).causes_of(said)
        ledger.blame(causes)
        codes = {cause.code for cause in causes}
        warnings = decode_problems(ledger.row["warnings"])
        ledger.row["warnings"] = encode_problems(w for w in warnings if w.code not in codes)
