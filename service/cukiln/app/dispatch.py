"""Gives each released step a cached result, a place on a run under way, or a run of its own."""

import time
from collections import Counter
from collections.abc import Sequence

from sqlalchemy import insert, select

from cukiln.app import action_cache
from cukiln.app.ledger import UPDATE_STEP, Ledger, Outcome
from cukiln.app.service import Service
from cukiln.core.action import Action, Result
from cukiln.core.limits import MIB
from cukiln.core.plan.steps import Step
from cukiln.core.request import Request
from cukiln.core.states import BuildStatus, Reuse, RunState, StepState
from cukiln.store.blobs import BlobStore
from cukiln.store.database import Record, batches
from cukiln.store.tables import runs, steps

ASSUMED_SECONDS = 5.0
ASSUMED_MEMORY = 512 * MIB


def dispatch(
    service: Service, ledger: Ledger, request: Request, released: Sequence[Record]
) -> Counter[str]:
    """Returns how many runs became ready in each lane."""
    specs = [Step.model_validate_json(row.spec) for row in released]
    work = [(step, _with_inputs(service.blobs, ledger, step)) for step in specs]
    # A solve is not a compile: it is done once, so that a rebuild keeps its toolchain.
    cacheable = [action for _, action in work if not request.no_cache or action.kind == "solve"]
    hits = action_cache.look_up(ledger.connection, service.blobs, cacheable)
    ledger.settle(
        [
            Outcome(step, hits[action.key], Reuse.ACTION)
            for step, action in work
            if action.key in hits
        ]
    )
    return _queue(ledger, request, [pair for pair in work if pair[1].key not in hits])


def _with_inputs(blobs: BlobStore, ledger: Ledger, step: Step) -> Action:
    if not step.inputs:
        return step.action
    results: dict[str, Result] = {}
    for batch in batches({source.step for source in step.inputs}):
        earlier = select(steps.c.name, steps.c.result).where(
            steps.c.build == ledger.seq, steps.c.name.in_(batch)
        )
        for name, result in ledger.connection.execute(earlier):
            results[name] = Result.model_validate_json(result)
    inputs = {source.path: results[source.step].outputs[source.output] for source in step.inputs}
    return step.action.on_tree(blobs.put_tree(blobs.tree(step.action.tree).overlaid(inputs)))


def _queue(ledger: Ledger, request: Request, misses: Sequence[tuple[Step, Action]]) -> Counter[str]:
    connection, shares = ledger.connection, not request.no_cache
    joinable: dict[str, tuple[int, str]] = {}
    for batch in batches({action.key for _, action in misses} if shares else ()):
        for run in connection.execute(select(runs).where(runs.c.shared_as.in_(batch))):
            joinable[run.shared_as] = (run.id, run.state)
    ready, changes = Counter[str](), []
    for step, action in misses:
        joins = action.key in joinable
        if not joins:
            fields = {
                "state": RunState.READY,
                "action": action.model_dump_json(exclude_defaults=True),
                "shared_as": action.key if shares else None,
                "reads_cache": shares,
                "writes_cache": shares or action.kind == "solve",
            }
            run_id = connection.execute(insert(runs).returning(runs.c.id), fields).scalar_one()
            joinable[action.key] = (run_id, RunState.READY)
            ready[action.lane] += 1
        run_id, state = joinable[action.key] if shares else joinable.pop(action.key)
        if state == RunState.LEASED:
            started = ledger.row["started_at"] or time.time()
            ledger.row.update(status=BuildStatus.RUNNING, started_at=started)
        changes.append(
            {
                "of": ledger.seq,
                "step": step.name,
                "state": StepState.RUNNING if state == RunState.LEASED else StepState.QUEUED,
                "run": run_id,
                "reuse": Reuse.SHARED if joins else None,
                "cost": ASSUMED_SECONDS,
                "memory": ASSUMED_MEMORY,
            }
        )
        ledger.row["cost_left"] += ASSUMED_SECONDS
    if changes:
        connection.execute(UPDATE_STEP, changes)
    return ready
