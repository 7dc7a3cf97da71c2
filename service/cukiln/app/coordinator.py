"""Answers a worker from the database that it shares with the API."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from threading import Event

from cukiln.app.caches import compile_cache, history, likenesses, phase_cache
from cukiln.app.ci import grants
from cukiln.app.drafts import contradictions
from cukiln.app.engine import fleet, heartbeats, leases
from cukiln.app.engine.advance import advance
from cukiln.app.engine.children import ChildSteps
from cukiln.app.engine.scheduling import builds_in_turn
from cukiln.app.engine.stage import Stage
from cukiln.app.pipeline import STAGES
from cukiln.app.service import Service
from cukiln.core.actions.action import Action, Result
from cukiln.core.problems import Problem
from cukiln.protocol.coordinator import Coordinator
from cukiln.protocol.messages import Claimant, Demand, Lease, PhaseEntry, Progress, Worker
from cukiln.store.outage import OutageError, retry_through_outage


class DatabaseCoordinator(Coordinator):
    def __init__(self, service: Service, stages: Sequence[Stage] = STAGES) -> None:
        self._service, self._stages = service, stages

    def announce(self, worker: Worker) -> None:
        fleet.announce(self._service, worker)

    def leave(self, worker: str) -> None:
        fleet.leave(self._service, worker)

    def fleet_slots(self) -> int:
        return sum(worker.jobs for worker in fleet.live_workers(self._service))

    def demand(self, offered_within: float) -> Demand:
        return fleet.demand(self._service, offered_within)

    def offer(self, requirements: Collection[str]) -> None:
        fleet.offer(self._service, requirements)

    def has_work(self, claimant: Claimant) -> bool:
        with self._service.database.read() as connection:
            return next(builds_in_turn(connection, claimant), None) is not None

    def claim(self, claimant: Claimant) -> Lease | None:
        return leases.claim(self._service, claimant)

    def renew(self, leases: Collection[Lease]) -> set[str]:
        return heartbeats.renew(self._service, leases)

    def report(self, lease: Lease, progress: Progress) -> None:
        leases.report(self._service, lease, progress)

    def finish(self, lease: Lease, result: Result) -> None:
        retry_through_outage(lambda: contradictions.check(self._service, lease, result))
        self._advance(retry_through_outage(lambda: leases.finish(self._service, lease, result)))

    def give_back(self, lease: Lease, fault: Problem | None, *, alone: bool = False) -> None:
        self._advance(leases.give_back(self._service, lease, fault, alone))

    def children(self, lease: Lease) -> ChildSteps:
        return ChildSteps(self._service, self._stages, lease)

    def look_up_phases(self, keys: Collection[str]) -> dict[str, PhaseEntry]:
        return phase_cache.look_up(self._service, keys)

    def remember_phases(self, entries: Mapping[str, PhaseEntry]) -> None:
        phase_cache.remember(self._service, entries)

    def last_run(self, identity: str) -> Action | None:
        with self._service.database.read() as connection:
            return history.last_action(connection, identity)

    def look_up_fingerprints(self, keys: Collection[str]) -> dict[str, str]:
        return likenesses.fingerprints_of(self._service.database, keys)

    def look_up_likeness(self, fingerprint: str) -> PhaseEntry | None:
        return likenesses.result_for(self._service.database, fingerprint)

    def remember_fingerprints(self, by_key: Mapping[str, str], results: Mapping[str, str]) -> None:
        likenesses.remember(self._service.database, by_key, results)

    def look_up_calls(self, keys: Collection[str]) -> dict[str, list[Result]]:
        with self._service.database.read() as connection:
            stored = compile_cache.entries(connection, keys)
        return {key: list(map(Result.model_validate_json, stored[key])) for key in stored}

    def remember_calls(self, results: Sequence[tuple[str, Result]]) -> None:
        compile_cache.remember_all(self._service.database, results)

    def forge_token(self, lease: Lease, url: str, cancelled: Event) -> str | None:
        return grants.token_for(self._service, lease.run, url, cancelled)

    def probe(self) -> None:
        self._service.probe()

    def _advance(self, woken: Iterable[int]) -> None:
        for seq in woken:
            # The sweeper advances it once the outage has passed.
            with suppress(OutageError):
                advance(self._service, self._stages, seq)
