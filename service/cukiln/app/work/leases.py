"""How a worker takes a run, keeps it and hands it in. The attempt token proves who holds it."""

import json
import secrets
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import Connection, func, select, update
from sqlalchemy.exc import OperationalError

from cukiln.app.builds.advance import advance
from cukiln.app.builds.ledger import Ledger, Outcome
from cukiln.app.caches import action_cache, compile_cache, history
from cukiln.app.documents import Activity
from cukiln.app.monitoring import tallies
from cukiln.app.service import Service
from cukiln.app.testing import stranded
from cukiln.app.work.scheduling import ALONE, Claimant, best_step
from cukiln.core.actions.action import Action, Result
from cukiln.core.plan.steps import Step
from cukiln.core.problems import Problem
from cukiln.core.states import ON_A_RUN, BuildStatus, Reuse, RunState, StepState
from cukiln.store.blobs import BlobLostError
from cukiln.store.database import Record
from cukiln.store.outage import OutageError, retry_through_outage
from cukiln.store.tables.builds import builds, runs, steps

MOST_ATTEMPTS = 5


@dataclass(frozen=True)
class Lease:
    run: int
    token: str
    action: Action
    build: int
    """One of the builds that want it."""
    step: str
    reads_cache: bool
    writes_cache: bool
    memory: int
    """What it is expected to need."""
    build_id: str


@dataclass(frozen=True)
class Progress:
    activity: Activity | None
    log_pieces: Sequence[str]


def has_ready_work(service: Service, claimant: Claimant) -> bool:
    with service.database.read() as connection:
        return best_step(connection, claimant) is not None


def claim(service: Service, claimant: Claimant) -> Lease | None:
    with service.database.write() as connection:
        step = best_step(connection, claimant)
        if step is None:
            return None
        now, token = time.time(), secrets.token_hex(16)
        run = connection.execute(
            update(runs)
            .where(runs.c.id == step.run)
            .values(
                state=RunState.LEASED,
                attempts=runs.c.attempts + 1,
                attempt_token=token,
                lease_until=now + service.settings.lease_seconds,
                worker=claimant.worker,
                executor=claimant.executor,
                started_at=now,
            )
            .returning(runs)
        ).one()
        _move_steps(connection, run.id, StepState.RUNNING)
        started = func.coalesce(builds.c.started_at, now)
        _touch_builds(
            connection, run.id, status=BuildStatus.RUNNING, started_at=started, served_at=now
        )
        build_id = connection.execute(select(builds.c.id).filter_by(seq=step.build)).scalar_one()
    action = Action.model_validate_json(run.action)
    return Lease(
        run.id,
        token,
        action,
        step.build,
        step.name,
        run.reads_cache,
        run.writes_cache,
        step.memory,
        build_id,
    )


def renew(service: Service, held: Mapping[str, tuple[int, Progress]]) -> set[str]:
    """Takes each run and its progress by token; returns the tokens that hold nothing any more."""
    lost = set()
    with service.database.write() as connection:
        until = time.time() + service.settings.lease_seconds
        for token, (run_id, progress) in held.items():
            run = _held_run(connection, run_id, token)
            if run is None:
                lost.add(token)
                continue
            activity = progress.activity.model_dump_json() if progress.activity else None
            live_log = json.dumps(progress.log_pieces)
            connection.execute(
                update(runs).where(runs.c.id == run_id),
                {"lease_until": until, "activity": activity, "live_log": live_log},
            )
            if (activity, live_log) != (run.activity, run.live_log):
                _touch_builds(connection, run_id)
    return lost


def finish(service: Service, lease: Lease, result: Result) -> None:
    """The result's blobs must be stored. A result from a lost lease is dropped."""
    for seq in retry_through_outage(lambda: _hand_in(service, lease, result)):
        # The sweeper advances it once the outage has passed.
        with suppress(OperationalError, OutageError):
            advance(service, seq)


def _hand_in(service: Service, lease: Lease, result: Result) -> Collection[int]:
    with service.database.write() as connection:
        run = _held_run(connection, lease.run, lease.token)
        if run is None:
            return []
        # Collection deletes only in a write transaction, so what is there now will stay.
        if gone := service.blobs.missing(result.blobs):
            return _requeue(connection, run, BlobLostError(min(gone)).problem())
        if result.replay_fault:
            tallies.add(connection, {("replay_faults", ""): 1})
        if result.succeeded and lease.writes_cache:
            action_cache.remember(connection, lease.action, result)
            compile_cache.remember(connection, lease.action, result)
            history.record(connection, run.identity or "", lease.action, result)
        return _settle(connection, lease.run, result)


def give_back(service: Service, lease: Lease, fault: Problem | None) -> None:
    """Requeues a run that was not the sources' to fail. With no fault, the attempt is free."""
    with service.database.write() as connection:
        run = _held_run(connection, lease.run, lease.token)
        dirty = _requeue(connection, run, fault) if run else []
    for seq in dirty:
        advance(service, seq)


def retry_alone(service: Service, lease: Lease) -> None:
    """For a run that was killed for memory while it had to share."""
    with service.database.write() as connection:
        if run := _held_run(connection, lease.run, lease.token):
            connection.execute(update(steps).where(steps.c.run == run.id), {"memory": ALONE})
            _requeue(connection, run, None)


def requeue_expired(service: Service) -> None:
    """Also gives up the tests that wait for a GPU which has left."""
    stranded.release(service)

    def expired(connection: Connection) -> Sequence[Record]:
        late = select(runs).where(runs.c.state == RunState.LEASED, runs.c.lease_until < time.time())
        return connection.execute(late).all()

    with service.database.read() as connection:
        if not expired(connection):
            return
    with service.database.write() as connection:
        for run in expired(connection):
            message = f"The worker {run.worker} stopped answering."
            _requeue(connection, run, Problem("error", "worker-lost", message, "See its log."))


def _held_run(connection: Connection, run: int, token: str) -> Record | None:
    held = select(runs).where(runs.c.id == run, runs.c.attempt_token == token)
    return connection.execute(held).first()


def _requeue(connection: Connection, run: Record, fault: Problem | None) -> Collection[int]:
    if fault and run.attempts >= MOST_ATTEMPTS:
        message = f"{fault.message} It was tried {run.attempts} times."
        problem = Problem("error", fault.code, message, fault.remedy)
        return _settle(connection, run.id, Result(problem=problem, blame="service"))
    connection.execute(
        update(runs).where(runs.c.id == run.id),
        {
            "state": RunState.READY,
            "attempts": run.attempts if fault else run.attempts - 1,
            "attempt_token": None,
            "activity": None,
            "live_log": "[]",
        },
    )
    _move_steps(connection, run.id, StepState.QUEUED)
    _touch_builds(connection, run.id)
    return []


def _settle(connection: Connection, run: int, result: Result) -> list[int]:
    """Ends the run and every step on it. Returns the builds that can now advance."""
    connection.execute(
        update(runs).where(runs.c.id == run),
        {
            "state": RunState.FINISHED,
            "shared_as": None,
            "attempt_token": None,
            "activity": None,
            "live_log": "[]",
            "finished_at": time.time(),
        },
    )
    on_run = select(steps).where(steps.c.run == run, steps.c.state.in_(ON_A_RUN))
    by_build: dict[int, list[Record]] = {}
    for step in connection.execute(on_run).all():
        by_build.setdefault(step.build, []).append(step)
    dirty, reuse = [], Reuse.STEPS if result.compiled == () else None
    for seq, its_steps in by_build.items():
        ledger = Ledger(
            connection, connection.execute(select(builds).where(builds.c.seq == seq)).one()
        )
        ledger.settle(
            [
                Outcome(
                    Step.model_validate_json(step.spec),
                    result,
                    Reuse(step.reuse) if step.reuse else reuse,
                )
                for step in its_steps
            ]
        )
        cost = sum(step.cost for step in its_steps)
        ledger.row["cost_left"] -= cost
        ledger.row["cost_done"] += cost
        ledger.row["seconds_spent"] += result.seconds
        ledger.save()
        if ledger.row["dirty"]:
            dirty.append(seq)
    return dirty


def _move_steps(connection: Connection, run: int, state: StepState) -> None:
    on_run = update(steps).where(steps.c.run == run, steps.c.state.in_(ON_A_RUN))
    connection.execute(on_run, {"state": state})


def _touch_builds(connection: Connection, run: int, **changes: object) -> None:
    wanting = select(steps.c.build).where(steps.c.run == run, steps.c.state.in_(ON_A_RUN))
    touch = update(builds).where(builds.c.seq.in_(wanting))
    connection.execute(touch.values(version=builds.c.version + 1, **changes))
