"""Serves all the calls of a driver's run, and hands each to the code for its compiler."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from cukiln_worker.driver.call_cache import CallCache
from cukiln_worker.driver.call_socket import Caller, CallerLeftError, listening
from cukiln_worker.driver.host.calls import HostCalls
from cukiln_worker.driver.nvcc_calls import NvccCalls
from cukiln_worker.driver.run import Run
from cukiln_worker.driver.snapshot import OutputLimitError
from cukiln_worker.executors.base import Exit


class Calls:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.cache = CallCache(run.job, [c.key for c in run.tracker.last.calls.values() if c.key])
        self._nvcc = NvccCalls(run)
        self._host = HostCalls(run, self.cache)
        self._is_configuring = False
        self._fault: Exception | None = None

    def serve(self, commands: Callable[[], Exit]) -> Exit:
        """A fault in serving is the worker's, so it is raised here and the run is retried."""
        run = self._run
        tmp = run.job.workspace.root / "tmp"
        with listening(tmp, run.job.blobs, self._answer), run.relay.running(self._give_up):
            try:
                ended = commands()
            finally:
                run.over.set()
        if isinstance(self._fault, OutputLimitError):
            return replace(ended, stopped="output")
        if self._fault:
            raise self._fault
        self.cache.flush()
        return ended

    @contextmanager
    def configuring(self) -> Iterator[None]:
        """Host calls meanwhile are probes, and part of what configure is cached for."""
        self._is_configuring = True
        try:
            yield
        finally:
            self._is_configuring = False

    def _answer(self, caller: Caller) -> None:
        invocation = caller.request()
        try:
            if invocation and invocation.program == "nvcc":
                self._nvcc.answer(caller, invocation)
            elif invocation and not self._is_configuring:
                self._host.answer(caller, invocation)
            else:
                caller.pass_through()
        except CallerLeftError:
            raise
        except Exception as error:
            self._give_up(error)

    def _give_up(self, fault: Exception) -> None:
        self._fault = self._fault or fault
        self._run.job.cancelled.set()
