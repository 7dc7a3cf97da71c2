"""Gives each released step a cached result, a place on a run under way, or a run of its own."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, select

from cukiln.app.caches import action_cache, compile_cache
from cukiln.app.caches.history import Forecast, History, identity_of
from cukiln.app.engine.entries import Outcome
from cukiln.app.engine.ledger import UPDATE_STEP, Ledger
from cukiln.app.engine.records import read_steps
from cukiln.app.service import Service
from cukiln.core.actions.action import Action, Result
from cukiln.core.plan.steps import Step
from cukiln.core.request import Request
from cukiln.core.states import Reuse, RunState, StepState
from cukiln.store.blobs import BlobStore
from cukiln.store.database import RaceLostError, batches, insert_new
from cukiln.store.tables.builds import runs, steps

_TIE_SECONDS = 1e-9
_RELEASED = select(steps.c.name).filter_by(build=bindparam("of"), state=StepState.RELEASED)
_SHARED = select(runs.c.id).where(runs.c.shared_as.in_(bindparam("keys")))
_JOINABLE = (
    select(*runs.c["shared_as", "id", "state"])
    .where(runs.c.id.in_(bindparam("ids")), runs.c.shared_as.is_not(None))
    .order_by(runs.c.id)
    .with_for_update()
)
_Runs = dict[str | None, tuple[int, str]]
"""Each run's id and state, by the key under which it is shared."""


class _Miss(NamedTuple):
    name: str
    lane: str
    shared_as: str | None
    run: dict[str, object]
    """The row of the run that it gets unless it can join one."""
    forecast: Forecast


class Dispatch:
    """Looks the steps up with no lock held; `apply` then commits what was found."""

    def __init__(self, service: Service, seq: int, request: Request, new: Sequence[Step]) -> None:
        self.ready = Counter[str]()
        """The runs that `apply` has made, by lane, for the broker to announce after the commit."""
        self._request, self._names, blobs = request, {step.name for step in new}, service.blobs
        with service.database.read() as connection:
            with blobs.batch():
                work = [(step, _with_inputs(blobs, connection, seq, step)) for step in new]
            cacheable = [action for _, action in work if self._uses_cache(action)]
            whole, self._unusable = action_cache.look_up(connection, blobs, cacheable)
            others = (action for action in cacheable if action.key not in whole)
            by_reads = compile_cache.Lookup(connection, blobs, others)
            hits = {key: (result, Reuse.ACTION) for key, result in whole.items()}
            hits |= {key: (result, Reuse.COMPILE) for key, result in by_reads.hits.items()}
            missed = [(step, action) for step, action in work if action.key not in hits]
            identities = {step.name: identity_of(request, step) for step, _ in missed}
            past = History(connection, blobs, identities.values())
        if not request.untrusted:
            compile_cache.trim(service.database, by_reads.overfull)
        self._hits = [
            Outcome(step, *hits[action.key]) for step, action in work if action.key in hits
        ]
        self._misses = []
        for step, action in missed:
            identity = identities[step.name]
            forecast = past.forecast(identity, step, action, by_reads)
            self._misses.append(self._miss(step.name, action, identity, forecast))

    def apply(self, ledger: Ledger) -> bool:
        """False if some steps stay released, since another build has just queued or run them."""
        connection = ledger.connection
        if not self._names <= set(connection.scalars(_RELEASED, {"of": ledger.seq})):
            raise RaceLostError
        ledger.settle(self._hits)
        joined = self._join(connection)
        own, changes = self._make_runs(connection, joined), list[dict[str, object]]()
        for place, (name, _, shared_as, _, forecast) in enumerate(self._misses):
            if name not in own and shared_as not in joined:
                continue
            run, state = (own[name], RunState.READY) if name in own else joined[shared_as]
            if state == RunState.LEASED:
                ledger.mark_running(time.time())
            ledger.state.cost_left += forecast.seconds
            why = "the request asked for no cache" if self._request.no_cache else forecast.why
            changes.append(
                {
                    "of": ledger.seq,
                    "step": name,
                    "state": StepState.RUNNING if state == RunState.LEASED else StepState.QUEUED,
                    "run": run,
                    "reuse": None if name in own else Reuse.SHARED,
                    "why": why,
                    # Of equally long steps, the one planned first goes first, as under make.
                    "cost": forecast.seconds - (ledger.state.steps_total + place) * _TIE_SECONDS,
                    "memory": forecast.memory,
                }
            )
        if changes:
            connection.execute(UPDATE_STEP, changes)
        return len(changes) == len(self._misses)

    def _uses_cache(self, action: Action) -> bool:
        cached = action.policy.cached
        return cached == "always" or (cached != "never" and not self._request.no_cache)

    def _miss(self, name: str, action: Action, identity: str, forecast: Forecast) -> _Miss:
        request = self._request
        shares = action.policy.shared and not (request.no_cache or request.untrusted)
        # A draft's run may not give nvcc's bytes, so only other drafts join it.
        shared_as = action.key + "-draft" * request.draft if shares else None
        run: dict[str, object] = {
            "state": RunState.READY,
            "action": action.model_dump_json(exclude_defaults=True),
            "shared_as": shared_as,
            "identity": identity,
            "reads_cache": not request.no_cache,
            "writes_cache": self._uses_cache(action) and not request.untrusted,
            "is_draft": request.draft,
        }
        return _Miss(name, action.lane, shared_as, run, forecast)

    def _join(self, connection: Connection) -> _Runs:
        """Locks the runs that are under way for these actions."""
        keys = {miss.shared_as for miss in self._misses if miss.shared_as}
        ids = [run for some in batches(keys) for run in connection.scalars(_SHARED, {"keys": some})]
        found = (connection.execute(_JOINABLE, {"ids": batch}) for batch in batches(sorted(ids)))
        return {key: (run, state) for rows in found for key, run, state in rows}

    def _make_runs(self, connection: Connection, joined: _Runs) -> dict[str, int]:
        """Returns them by step name, and adds those that may be shared to `joined`.

        It makes none for an action that another build has queued or finished just now.
        """
        made, statement = dict[int, _Miss](), insert_new(connection, runs).returning(runs.c.id)
        for miss in sorted(self._misses, key=lambda miss: miss.shared_as or ""):
            if miss.shared_as not in joined and (run := connection.scalar(statement, miss.run)):
                made[run] = miss
                if miss.shared_as:
                    joined[miss.shared_as] = (run, RunState.READY)
        keys = {miss.shared_as for miss in made.values() if miss.shared_as}
        for key in action_cache.stored(connection, keys - self._unusable):
            run, _ = joined.pop(key)
            connection.execute(delete(runs).filter_by(id=run))
            del made[run]
        self.ready.update(miss.lane for miss in made.values())
        return {miss.name: run for run, miss in made.items()}


def _with_inputs(blobs: BlobStore, connection: Connection, seq: int, step: Step) -> Action:
    if not step.inputs:
        return step.action
    results: dict[str, Result] = {}
    for batch in batches({source.step for source in step.inputs}):
        results |= {
            each.name: each.result for each in read_steps(connection, seq, steps.c.name.in_(batch))
        }
    inputs = {source.path: results[source.step].outputs[source.output] for source in step.inputs}
    return step.action.changed(tree=blobs.put_tree(blobs.tree(step.action.tree).overlaid(inputs)))
