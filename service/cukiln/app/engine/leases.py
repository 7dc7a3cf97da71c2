"""How a worker takes a run and hands it in. The attempt token proves who holds it.

Those that end a run return the builds that it has woken, which the caller then advances.
"""

import json
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial

from sqlalchemy import bindparam, exists, func, select, update

from cukiln.app.caches import action_cache, compile_cache, history
from cukiln.app.engine import tallies
from cukiln.app.engine.entries import Outcome
from cukiln.app.engine.locking import BusyError, Ledgers, transact
from cukiln.app.engine.scheduling import AVOID_SECONDS, builds_in_turn, is_outranked, start_longest
from cukiln.app.service import Service
from cukiln.core.actions.action import Action, Result
from cukiln.core.plan.steps import Step
from cukiln.core.problems import Problem
from cukiln.core.states import ON_A_RUN, BuildStatus, Reuse, RunState, StepState
from cukiln.protocol.messages import ALONE, Claimant, Lease, Progress
from cukiln.store import prepared
from cukiln.store.blobs import BlobLostError
from cukiln.store.database import RaceLostError, Record, is_among
from cukiln.store.tables.builds import builds, needs, runs, steps
from cukiln.taking_turns import taking_turns

MOST_ATTEMPTS = 5
_WAIT_SECONDS = 0.25
"""For a build that another transaction holds. After that the worker looks at all builds again."""
_THE_RUN = runs.c.id == bindparam("of_run")
_HELD = (_THE_RUN, runs.c.attempt_token == bindparam("token"))
_TAKE = (
    update(runs)
    .where(_THE_RUN)
    .values(attempts=runs.c.attempts + 1)
    .returning(*runs.c["action", "reads_cache", "writes_cache", "identity", "is_draft"])
)
_CHANGE_HELD = update(runs).where(*_HELD).returning(runs.c.identity, runs.c.action)
_ON_RUN = (steps.c.run == bindparam("of_run"), is_among(steps.c.state, ON_A_RUN))
_IS_NEEDED = exists().where(needs.c.build == steps.c.build, needs.c.needed == steps.c.name)
_STEPS_ON_RUN = select(
    *steps.c["build", "name", "spec", "reuse", "cost"], _IS_NEEDED.label("is_needed")
).where(*_ON_RUN)
_MOVE_STEPS = update(steps).where(*_ON_RUN)
_SHARING = select(*steps.c["build", "spec", "reuse"]).filter_by(
    run=bindparam("of_run"), state=StepState.QUEUED
)
_IF_FREE = (
    select(builds.c.seq)
    .filter_by(seq=bindparam("of"))
    .with_for_update(key_share=True, skip_locked=True)
)
_SERVE = (
    update(builds)
    .where(builds.c.seq == _IF_FREE.correlate(None).scalar_subquery())
    .values(
        status=BuildStatus.RUNNING,
        version=builds.c.version + 1,
        served_at=bindparam("now"),
        started_at=func.coalesce(builds.c.started_at, bindparam("now")),
    )
    .returning(builds.c.seq)
)
"""Locks a build and gives it its turn, unless another transaction holds it."""
_UNLEASED = {"attempt_token": None, "activity": None, "outlook": None, "live_log": "[]"}


def claim(service: Service, claimant: Claimant) -> Lease | None:
    token = secrets.token_hex(16)
    taking = partial(_take, claimant, token, service.settings.lease_seconds)
    try:
        if (taken := transact(service.database, (), taking, _WAIT_SECONDS)) is None:
            return None
    except RaceLostError:
        return None
    build, run, (step, *sharing) = taken
    wanted_by = tuple((each.spec, each.reuse) for each in (step, *sharing))
    action = Action.model_validate_json(run.action)
    return Lease(
        step.run,
        token,
        action,
        build.seq,
        build.id,
        step.name,
        bool(run.reads_cache),
        bool(run.writes_cache),
        step.memory,
        wanted_by,
        run.identity or "",
        bool(run.is_draft),
        build.open_steps,
    )


def _take(
    claimant: Claimant, token: str, seconds: float, ledgers: Ledgers
) -> tuple[Record, Record, list[Record]] | None:
    """The build, the run, and its steps, of which that build's comes first."""
    connection, now, busy = ledgers.connection, time.time(), list[int]()
    for build in builds_in_turn(connection, claimant):
        if prepared.run(connection, _SERVE, {"of": build.seq, "now": now}):
            break
        busy.append(build.seq)
    else:
        if busy:
            raise BusyError(busy[:1])
        return None
    if (step := start_longest(connection, build.seq, claimant)) is None:
        raise BusyError(())  # Another worker has just taken the last one.
    leased = {"state": RunState.LEASED, "attempt_token": token, "started_at": now}
    leased |= {"worker": claimant.worker, "executor": claimant.executor}
    (run,) = prepared.run(
        connection, _TAKE, leased | {"lease_until": now + seconds, "of_run": step.run}
    )
    if sharing := prepared.run(connection, _SHARING, {"of_run": step.run}):
        seqs = {each.build for each in sharing}
        ledgers.require({build.seq, *seqs})
        connection.execute(_MOVE_STEPS, {"of_run": step.run, "state": StepState.RUNNING})
        for seq in seqs:
            prepared.run(connection, _SERVE, {"of": seq, "now": now})
    if is_outranked(connection, build, claimant):
        # The better worker has not come, so the rest of the build need not wait for it.
        connection.execute(update(builds).filter_by(seq=build.seq), {"avoids_until": None})
    return build, run, [step, *sharing]


def report(service: Service, lease: Lease, progress: Progress) -> None:
    activity = progress.activity.model_dump_json() if progress.activity else None
    outlook = progress.outlook.model_dump_json() if progress.outlook else None
    shown = {"activity": activity, "outlook": outlook, "live_log": json.dumps(progress.log_pieces)}

    def show(ledgers: Ledgers) -> None:
        if _change_held(ledgers, lease.run, lease.token, shown):
            _steps_on(ledgers, lease.run)

    transact(service.database, [lease.build], show, _WAIT_SECONDS)


def finish(service: Service, lease: Lease, result: Result) -> list[int]:
    if gone := service.blobs.missing(result.blobs):
        return give_back(service, lease, BlobLostError(min(gone)).problem())
    encoded, action = result.model_dump_json(exclude_defaults=True), lease.action
    is_kept = result.succeeded and result.cacheable and lease.writes_cache
    key, reads_key = action.key, result.reads.key if result.reads else None
    outcome_of = cache(partial(_outcome, result))
    for spec, reuse in lease.wanted_by:
        outcome_of(spec, reuse)

    def commit_result(ledgers: Ledgers) -> list[int]:
        connection = ledgers.connection
        if (run := _end(ledgers, lease.run, lease.token, result.seconds, outcome_of)) and is_kept:
            action_cache.remember(connection, key, encoded)
            if reads_key:
                compile_cache.remember(connection, action.command_key, reads_key, encoded)
            history.record(connection, run.identity or "", run.action, result)
        if run and result.replay_fault:
            tallies.add(connection, {("replay_faults", ""): 1})
        return _woken(ledgers)

    return _with_build_locked(service, lease.build, commit_result)


def give_back(
    service: Service, lease: Lease, fault: Problem | None, alone: bool = False
) -> list[int]:
    return _with_build_locked(
        service, lease.build, partial(requeue, lease.run, lease.token, fault, alone)
    )


def requeue(
    run: int, token: str, fault: Problem | None, alone: bool, ledgers: Ledgers
) -> list[int]:
    """For a run that was not the sources' to fail. With no fault, the attempt is not counted."""
    held = {"of_run": run, "token": token}
    attempts = ledgers.connection.scalar(select(runs.c.attempts).where(*_HELD), held) or 0
    again = _UNLEASED | {"state": RunState.READY, "attempts": attempts if fault else attempts - 1}
    if fault and attempts >= MOST_ATTEMPTS:
        message = f"{fault.message} It was tried {attempts} times."
        problem = Problem("error", fault.code, message, fault.remedy)
        _end(ledgers, run, token, 0, partial(_outcome, Result(problem=problem, blame="service")))
    elif _change_held(ledgers, run, token, again):
        _steps_on(ledgers, run)
        queued = {"of_run": run, "state": StepState.QUEUED} | ({"memory": ALONE} if alone else {})
        ledgers.connection.execute(_MOVE_STEPS, queued)
    return _woken(ledgers)


@taking_turns(lambda service, seq, work: seq)
def _with_build_locked(
    service: Service, seq: int, work: Callable[[Ledgers], list[int]]
) -> list[int]:
    """Threads queue here, so that all that wait for one busy build take up one connection."""
    return transact(service.database, [seq], work)


def _outcome(result: Result, spec: str, reuse: Reuse | None) -> Outcome:
    own = Reuse.STEPS if result.compiled == () else None
    return Outcome(Step.model_validate_json(spec), result, reuse or own)


def _end(
    ledgers: Ledgers, run: int, token: str, seconds: float, outcome_of: Callable[..., Outcome]
) -> Record | None:
    """Ends the run and every step on it, unless the token has lost it."""
    now = time.time()
    finished = {"state": RunState.FINISHED, "shared_as": None, "finished_at": now}
    if (ended := _change_held(ledgers, run, token, _UNLEASED | finished)) is None:
        return None
    on_run = _steps_on(ledgers, run)
    for seq in {row.build for row in on_run}:
        state, own = ledgers[seq].state, [row for row in on_run if row.build == seq]
        outcomes = [outcome_of(row.spec, row.reuse) for row in own]
        ledgers[seq].settle(outcomes, needed=[row.name for row in own if row.is_needed])
        state.cost_left -= sum(row.cost for row in own)
        state.cost_done += sum(row.cost for row in own)
        state.seconds_spent += seconds
        state.avoids_until = state.avoids_until and now + AVOID_SECONDS
    return ended


def _change_held(
    ledgers: Ledgers, run: int, token: str, changes: Mapping[str, object]
) -> Record | None:
    held = {"of_run": run, "token": token}
    return next(iter(prepared.run(ledgers.connection, _CHANGE_HELD, {**held, **changes})), None)


def _steps_on(ledgers: Ledgers, run: int) -> Sequence[Record]:
    """Locks and touches their builds. The run must be locked, so that no other can join it."""
    on_run = prepared.run(ledgers.connection, _STEPS_ON_RUN, {"of_run": run})
    for ledger in ledgers.require({row.build for row in on_run}):
        ledger.touch()
    return on_run


def _woken(ledgers: Ledgers) -> list[int]:
    return [seq for seq, ledger in ledgers.items() if ledger.was_woken]
