"""All that a worker may ask of the service. Any call may raise OutageError."""

from collections.abc import Collection, Mapping, Sequence
from threading import Event
from typing import Protocol

from cukiln.core.actions.action import Action, Result
from cukiln.core.plan.steps import Step
from cukiln.core.problems import Problem
from cukiln.core.states import Reuse
from cukiln.protocol.messages import Claimant, Demand, Lease, PhaseEntry, Progress, Worker


class Children(Protocol):
    """Steps that a running action adds for the whole fleet to run. Each is named by a label."""

    def add(self, new: Sequence[Step]) -> None:
        """Does nothing once the lease is lost."""

    def ended(self) -> dict[str, tuple[Result, Reuse | None]]:
        """The results that are new since the last call, and how each was reused."""

    def withdraw(self, step: Step, result: Result) -> None:
        """Takes a step that has ended out of the build, as if it had never been added."""


class Coordinator(Protocol):
    def announce(self, worker: Worker) -> None: ...

    def leave(self, worker: str) -> None: ...

    def fleet_slots(self) -> int:
        """How many compiles all workers together can run at once."""

    def demand(self, offered_within: float) -> Demand: ...

    def offer(self, requirements: Collection[str]) -> None: ...

    def has_work(self, claimant: Claimant) -> bool: ...

    def claim(self, claimant: Claimant) -> Lease | None: ...

    def renew(self, leases: Collection[Lease]) -> set[str]:
        """Never blocks on a build's transaction. Returns the tokens of lost leases."""

    def report(self, lease: Lease, progress: Progress) -> None: ...

    def finish(self, lease: Lease, result: Result) -> None:
        """The result's blobs must be stored. A result from a lost lease is dropped."""

    def give_back(self, lease: Lease, fault: Problem | None, *, alone: bool = False) -> None:
        """Requeues the run. With no fault, this attempt does not count against the retry limit.

        `alone` is for a run that was killed for memory while it shared the worker.
        """

    def children(self, lease: Lease) -> Children: ...

    def look_up_phases(self, keys: Collection[str]) -> dict[str, PhaseEntry]: ...

    def remember_phases(self, entries: Mapping[str, PhaseEntry]) -> None: ...

    def last_run(self, identity: str) -> Action | None:
        """The last action of this piece of work whose result was cached."""

    def look_up_fingerprints(self, keys: Collection[str]) -> dict[str, str]:
        """A text's key maps to its fingerprint; an action's maps to "" once its texts have one."""

    def look_up_likeness(self, fingerprint: str) -> PhaseEntry | None:
        """The result of a real compile with this fingerprint, unless another compile disagreed."""

    def remember_fingerprints(self, by_key: Mapping[str, str], results: Mapping[str, str]) -> None:
        """`results` leads from fingerprints to keys of the phase cache."""

    def look_up_calls(self, keys: Collection[str]) -> dict[str, list[Result]]:
        """What a driver's worker has remembered under each key, the newest first."""

    def remember_calls(self, results: Sequence[tuple[str, Result]]) -> None:
        """Each result has `reads`, and its blobs must be stored."""

    def forge_token(self, lease: Lease, url: str, cancelled: Event) -> str | None:
        """None unless the run fetches the repository of a project that it builds for."""

    def probe(self) -> None:
        """Returns only if the service and the blob store can be used."""
