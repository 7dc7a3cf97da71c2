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
class StepRequest:
    step_on: Callable[[str], Step]
    """Gives the call's step, on the tree with this digest."""
    named: Collection[str]
    """The names of the bulky files that it needs."""
    mapped: Collection[int]
    links: bool = False
    is_urgent: bool = False
    """It goes at once and by itself, and so starts while the others are still looked up."""
    outcome: Future[tuple[Step, Result, bool]] = field(default_factory=Future)


class Relay:
    def __init__(self, job: Job, snapshot: Snapshot, *, gathers: bool) -> None:
        """With `gathers`, a burst of calls is sent as one, so that its longest start first."""
        self._snapshot, self._gathers = snapshot, gathers
        self._steps = job.coordinator.children(job.lease)
        self._using_steps = threading.Lock()
        self._requests: SimpleQueue[StepRequest | None] = SimpleQueue()
        self._waiting: dict[str, tuple[Step, StepRequest]] = {}
        self._unanswered: set[StepRequest] = set()
        self._submitted_at = 0.0
        self._closing = threading.Lock()
        self._is_closed = False

    def run(self, request: StepRequest) -> tuple[Step, Result, bool]:
        """Blocks until the step ends, and says too if it was reused.

        Raises CallerLeftError if the relay ends first.
        """
        with self._closing:
            if self._is_closed:
                raise CallerLeftError
            self._unanswered.add(request)
        self._requests.put(request)
        return request.outcome.result()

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
            self._requests.put(None)
            thread.join()

    def _serve(self, on_fault: Callable[[Exception], None]) -> None:
        try:
            while (batch := self._next_batch()) is not None:
                with self._using_steps:
                    for is_urgent in (True, False):
                        if part := [request for request in batch if request.is_urgent == is_urgent]:
                            self._submit(part)
                    ended = self._steps.ended()
                for label, (result, reuse) in ended.items():
                    step, request = self._waiting.pop(label)
                    self._unanswered.remove(request)
                    request.outcome.set_result((step, result, reuse is not None))
        except Exception as error:
            on_fault(error)
        with self._closing:
            self._is_closed = True
        for request in self._unanswered:
            request.outcome.set_exception(CallerLeftError())

    def _next_batch(self) -> list[StepRequest] | None:
        batch, pause = [], poll_interval(time.monotonic() - self._submitted_at, 0.03, 0.08)
        with suppress(Empty):
            request = self._requests.get(timeout=pause if self._waiting else None)
            gathers = self._gathers and not self._waiting
            gathers_until = time.monotonic() + (_LONGEST_BURST if gathers else 0)
            while request is not None:
                batch.append(request)
                if request.is_urgent:
                    gathers_until = 0
                request = self._requests.get(time.monotonic() < gathers_until, _PAUSE_SECONDS)
            return None
        return batch

    def _submit(self, batch: list[StepRequest]) -> None:
        named = {name for request in batch for name in request.named}
        with self._snapshot.lock:
            self._snapshot.refresh({inode for request in batch for inode in request.mapped})
            tree = self._snapshot.for_compile(named, links=any(request.links for request in batch))
        new = [(request.step_on(tree), request) for request in batch]
        self._waiting |= {step.name: (step, request) for step, request in new}
        self._steps.add([step for step, _ in new])
        self._submitted_at = time.monotonic()
