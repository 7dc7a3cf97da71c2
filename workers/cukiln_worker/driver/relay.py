"""Has a driver's calls run as steps on the whole fleet, and brings their results back.

One thread does it for all callers, so that calls that come together share one snapshot and one
transaction.
"""

import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue

from cukiln.core.actions.action import Result
from cukiln.core.plan.steps import Step
from cukiln.core.polling import poll_interval
from cukiln_worker.driver.call_socket import CallerLeftError
from cukiln_worker.driver.snapshot import Snapshot
from cukiln_worker.jobs.job import Job

_PAUSE_SECONDS, _LONGEST_BURST = 0.03, 0.3


@dataclass(eq=False)
class Trip:
    step_on: Callable[[str], Step]
    """Gives the call's step, on the tree with this digest."""
    named: Collection[str]
    """The names of the bulky files that it needs."""
    mapped: Collection[int]
    links: bool = False
    is_urgent: bool = False
    """It goes at once and by itself, and so starts while the others are still looked up."""
    back: Future[tuple[Step, Result, bool]] = field(default_factory=Future)


class Relay:
    def __init__(self, job: Job, snapshot: Snapshot, *, gathers: bool) -> None:
        """With `gathers`, a burst of calls is sent as one, so that its longest start first."""
        self._snapshot, self._gathers = snapshot, gathers
        self._steps = job.coordinator.children(job.lease)
        self._using_steps = threading.Lock()
        self._trips: SimpleQueue[Trip | None] = SimpleQueue()
        self._waiting: dict[str, tuple[Step, Trip]] = {}
        self._away: set[Trip] = set()
        self._submitted_at = 0.0
        self._closing = threading.Lock()
        self._is_closed = False

    def run(self, trip: Trip) -> tuple[Step, Result, bool]:
        """Blocks until the step ends, and says too if it was reused.

        Raises CallerLeftError if the relay ends first.
        """
        with self._closing:
            if self._is_closed:
                raise CallerLeftError
            self._away.add(trip)
        self._trips.put(trip)
        return trip.back.result()

    def withdraw(self, step: Step, result: Result) -> None:
        with self._using_steps:
            self._steps.withdraw(step, result)

    @contextmanager
    def running(self, on_fault: Callable[[Exception], None]) -> Iterator[None]:
        self._steps.add([])
        thread = threading.Thread(target=self._serve, args=(on_fault,), name="relay")
        thread.start()
        try:
            yield
        finally:
            self._trips.put(None)
            thread.join()

    def _serve(self, on_fault: Callable[[Exception], None]) -> None:
        try:
            while (batch := self._next_batch()) is not None:
                with self._using_steps:
                    for is_urgent in (True, False):
                        if part := [trip for trip in batch if trip.is_urgent == is_urgent]:
                            self._submit(part)
                    ended = self._steps.ended()
                for label, (result, reuse) in ended.items():
                    step, trip = self._waiting.pop(label)
                    self._away.remove(trip)
                    trip.back.set_result((step, result, reuse is not None))
        except Exception as error:
            on_fault(error)
        with self._closing:
            self._is_closed = True
        for trip in self._away:
            trip.back.set_exception(CallerLeftError())

    def _next_batch(self) -> list[Trip] | None:
        batch, pause = [], poll_interval(time.monotonic() - self._submitted_at, 0.03, 0.08)
        with suppress(Empty):
            trip = self._trips.get(timeout=pause if self._waiting else None)
            gathers_until = time.monotonic() + _LONGEST_BURST * (
                self._gathers and not self._waiting
            )
            while trip is not None:
                batch.append(trip)
                gathers_until *= not trip.is_urgent
                trip = self._trips.get(time.monotonic() < gathers_until, _PAUSE_SECONDS)
            return None
        return batch

    def _submit(self, batch: list[Trip]) -> None:
        named = {name for trip in batch for name in trip.named}
        with self._snapshot.lock:
            self._snapshot.refresh({inode for trip in batch for inode in trip.mapped})
            tree = self._snapshot.for_compile(named, links=any(trip.links for trip in batch))
        new = [(trip.step_on(tree), trip) for trip in batch]
        self._waiting |= {step.name: (step, trip) for step, trip in new}
        self._steps.add([step for step, _ in new])
        self._submitted_at = time.monotonic()
