"""Gives each released step a cached result, a place on a run under way, or a run of its own."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import insert, select

from cukiln.app.builds.ledger import UPDATE_STEP, Ledger, Outcome
from cukiln.app.caches import action_cache, compile_cache
from cukiln.app.caches.history import Forecast, History, identity_of
from cukiln.app.service import Service
from cukiln.core.actions.action import Action, Result
from cukiln.core.plan.fetching import FETCH_KIND
from cukiln.core.plan.steps import Step
from cukiln.core.request import Request
from cukiln.core.states import BuildStatus, Reuse, RunState, StepState
from cukiln.store.blobs import BlobStore
from cukiln.store.database import Record, batches
from cukiln.store.tables.builds import runs, steps

_TIE_SECONDS = 1e-9


class _Miss(NamedTuple):
    step: Step
    action: Action
    identity: str
    forecast: Forecast


def dispatch(
    service: Service, ledger: Ledger, request: Request, released: Sequence[Record]
) -> Counter[str]:
    """Returns how many runs became ready in each lane."""
    specs = [Step.model_validate_json(row.spec) for row in released]
    with service.blobs.batch():
        work = [(step, _with_inputs(service.blobs, ledger, step)) for step in specs]
    # A solve is not a compile: it is done once, so that a rebuild keeps its toolchain.
    cacheable = [action for _, action in work if not request.no_cache or action.kind == "solve"]
    connection, blobs = ledger.connection, service.blobs
    whole = action_cache.look_up(connection, blobs, cacheable)
    by_reads = compile_cache.Lookup(connection, blobs, (a for a in cacheable if a.key not in whole))
    hits = {key: (result, Reuse.ACTION) for key, result in whole.items()}
    hits |= {key: (result, Reuse.COMPILE) for key, result in by_reads.hits.items()}
    ledger.settle([Outcome(step, *hits[action.key]) for step, action in work if action.key in hits])

    missed = [(s, a, identity_of(request.source_name, s)) for s, a in work if a.key not in hits]
    past = History(connection, blobs, (identity for _, _, identity in missed))
    misses = [
        _Miss(
            step,
            action,
            name,
            past.forecast(name, step, action, by_reads.changes.get(action.key, [])),
        )
        for step, action, name in missed
    ]
    return _queue(ledger, request, misses)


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
    return step.action.changed(tree=blobs.put_tree(blobs.tree(step.action.tree).overlaid(inputs)))


def _queue(ledger: Ledger, request: Request, misses: Sequence[_Miss]) -> Counter[str]:
    connection, shares = ledger.connection, not (request.no_cache or request.untrusted)
    # A fetch is never joined or remembered: its branch may have moved since.
    shares &= all(miss.action.kind != FETCH_KIND for miss in misses)
    joinable: dict[str, tuple[int, str]] = {}
    for batch in batches({miss.action.key for miss in misses} if shares else ()):
        for run in connection.execute(select(runs).where(runs.c.shared_as.in_(batch))):
            joinable[run.shared_as] = (run.id, run.state)
    ready, changes = Counter[str](), list[dict[str, object]]()
    for step, action, identity, forecast in misses:
        joins = action.key in joinable
        if not joins:
            fields = {
                "state": RunState.READY,
                "action": action.model_dump_json(exclude_defaults=True),
                "shared_as": action.key if shares else None,
                "identity": identity,
                "reads_cache": not request.no_cache,
                "writes_cache": shares or (action.kind == "solve" and not request.untrusted),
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
                "why": "the request asked for no cache" if request.no_cache else forecast.why,
                # Of equally long steps, the one that was planned first goes first, as under make.
                "cost": forecast.seconds
                - (ledger.row["steps_total"] + len(changes)) * _TIE_SECONDS,
                "memory": forecast.memory,
            }
        )
        ledger.row["cost_left"] += forecast.seconds
    if changes:
        connection.execute(UPDATE_STEP, changes)
    return ready
