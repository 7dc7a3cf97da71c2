"""Moves a build on as far as it goes without a worker.

Each move reads the build, computes with no lock held, and commits only if no other process has
moved the build meanwhile. Otherwise it reads again.
"""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from sqlalchemy import bindparam, select

from cukiln.app.engine.changes import Prepared
from cukiln.app.engine.dispatch import Dispatch
from cukiln.app.engine.ledger import STATE_COLUMNS, BuildState, Ledger
from cukiln.app.engine.locking import commit_to, editing
from cukiln.app.engine.records import STEP_RECORDS, Build, StepRecord, failure_status
from cukiln.app.engine.stage import WAIT, Change, Stage
from cukiln.app.service import Service
from cukiln.core.problems import CukilnError, Problem, RefusedError
from cukiln.core.request import Request
from cukiln.core.states import BuildStatus, StepState
from cukiln.store.database import RaceLostError
from cukiln.store.outage import OutageError
from cukiln.store.tables.builds import builds, steps
from cukiln.taking_turns import taking_turns

MOST_FAILURES = 20
"""A build goes on past a failure, to keep what it can, but stops at this many."""
_IF_DIRTY = select(*builds.c["id", "request", "created_at"], *STATE_COLUMNS).where(
    builds.c.seq == bindparam("seq"), builds.c.dirty
)
_TO_ACT_ON = STEP_RECORDS.where(
    steps.c.build == bindparam("seq"), steps.c.state.in_((StepState.RELEASED, StepState.FAILED))
)
_Commit = Callable[[Callable[[Ledger], object]], None]
log = logging.getLogger(__name__)


@taking_turns(lambda service, stages, seq: seq)
def advance(service: Service, stages: Sequence[Stage], seq: int) -> None:
    """Safe to call at any time, from any process. After an outage, the sweeper calls it again."""
    goes_on = True
    while goes_on:
        with service.database.read() as connection:
            if (row := connection.execute(_IF_DIRTY, {"seq": seq}).first()) is None:
                return
            pending = list(map(StepRecord, connection.execute(_TO_ACT_ON, {"seq": seq})))
        state = BuildState(*row[3:])
        commit = partial(commit_to, service.database, seq, state.revision)
        with suppress(RaceLostError):
            try:
                request = Request.model_validate_json(row.request)
                build = Build(service, seq, row.id, request, state.planned, row.created_at)
                goes_on = _move(build, state, pending, stages, commit)
            except (OutageError, OSError):
                raise
            except Exception as error:
                commit(partial(_give_up, error))


def cancel(service: Service, seq: int) -> None:
    with service.database.write() as connection, editing(connection, seq) as ledgers:
        if seq in ledgers and ledgers[seq].state.is_active:
            ledgers[seq].end(BuildStatus.CANCELLED)


def _move(
    build: Build,
    state: BuildState,
    pending: Sequence[StepRecord],
    stages: Sequence[Stage],
    commit: _Commit,
) -> bool:
    """False when a stage has the build wait."""
    if released := [each.step for each in pending if each.state == StepState.RELEASED]:
        dispatch = Dispatch(build.service, build.seq, build.request, released)
        commit(dispatch.apply)
        build.service.broker.nudge(dispatch.ready)
    elif failed := _fatal_failures(pending):
        commit(_after_failure(build, state, failed, stages))
    elif state.has_open_steps:
        commit(partial(_leave_to_workers, state))
    elif move := _ask_stages(build, stages):
        commit(move)
    else:
        return False
    return True


def _fatal_failures(failed: Sequence[StepRecord]) -> list[StepRecord]:
    """A child's failure counts only with its parent's, since a driver's probe fails on purpose."""
    counted = {None, *(each.name for each in failed)}
    return [
        each for each in failed if each.parent in counted and each.step.action.policy.stops_build
    ]


def _after_failure(
    build: Build, state: BuildState, failed: Sequence[StepRecord], stages: Sequence[Stage]
) -> Callable[[Ledger], None]:
    change = next(filter(None, (stage.explain(build, failed) for stage in stages)), Change())
    prepared = Prepared(build.service.blobs, build.request, change)
    if change.restart_keeping is not None:
        return prepared.apply
    is_refused = any(each.result.blame == "request" for each in failed)
    status = failure_status(failed)

    def record(ledger: Ledger) -> None:
        ledger.store(errors="[]", refused=is_refused)
        prepared.apply(ledger)
        if state.has_open_steps and len(failed) < MOST_FAILURES:
            _leave_to_workers(state, ledger)
        else:
            ledger.end(status)

    return record


def _ask_stages(build: Build, stages: Sequence[Stage]) -> Callable[[Ledger], None] | None:
    """Adds the first stage's steps that has any, or else ends the build. None to wait."""
    conclusions, failures = list[Prepared](), set[BuildStatus]()
    for stage in stages:
        if (change := stage.next_steps(build)) is WAIT:
            return None
        if change:
            return Prepared(build.service.blobs, build.request, change).apply
        conclusion = stage.conclude(build)
        if conclusion is None or (conclusion.needs_success and failures):
            continue
        conclusions.append(Prepared(build.service.blobs, build.request, conclusion))
        if any(problem.severity == "error" for problem in conclusion.problems):
            failures.add(conclusion.failure)
            if conclusion.stops_checks:
                break
    # The sources' fault goes before the service's.
    status = BuildStatus.FAILED if BuildStatus.FAILED in failures else next(iter(failures), None)

    def record(ledger: Ledger) -> None:
        for conclusion in conclusions:
            conclusion.apply(ledger)
        ledger.end(status or BuildStatus.SUCCEEDED)

    return record


def _leave_to_workers(seen: BuildState, ledger: Ledger) -> None:
    """Leaves the build to its workers, unless one of its steps has woken it since it was read."""
    ledger.state.dirty = ledger.state.wakeups != seen.wakeups


def _give_up(error: Exception, ledger: Ledger) -> None:
    refused = isinstance(error, RefusedError)
    if isinstance(error, CukilnError):
        ledger.report([error.problem()])
    else:
        log.error("Could not advance build number %s", ledger.seq, exc_info=error)
        cause = f"The service failed: {error!r}."
        ledger.report([Problem("error", "internal", cause, "See its log.")])
    ledger.store(refused=refused)
    ledger.end(BuildStatus.FAILED if refused else BuildStatus.ERROR)
