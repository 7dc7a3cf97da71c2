"""What the parts of one run of a driver share."""

import os
import threading
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from cukiln.core.actions.action import Result
from cukiln.core.drivers.record import Compile, InPlace
from cukiln.core.drivers.timetable import Timed
from cukiln.core.plan.steps import Step
from cukiln.core.sandbox import SOURCES
from cukiln_worker.driver.call_socket import Caller, CallerLeftError
from cukiln_worker.driver.early_reads import EarlyReads
from cukiln_worker.driver.journal import JournalKeeper
from cukiln_worker.driver.live_files import LiveFiles
from cukiln_worker.driver.opened_files import OpenedFiles
from cukiln_worker.driver.parallelism import Parallelism
from cukiln_worker.driver.relay import Relay
from cukiln_worker.driver.snapshot import Snapshot
from cukiln_worker.driver.source_reads import StepReads
from cukiln_worker.driver.tracker import CallTracker
from cukiln_worker.jobs.job import Job


@dataclass
class Run:
    job: Job
    """Its `cancelled` also ends this run alone."""
    snapshot: Snapshot
    files: LiveFiles
    opened: OpenedFiles
    early_reads: EarlyReads
    step_reads: StepReads
    relay: Relay
    tracker: CallTracker
    jobs: Parallelism
    journal: JournalKeeper
    compiles: list[Compile] = field(default_factory=list)
    """The nvcc calls that were steps."""
    macros: set[str] = field(default_factory=set)
    """Those that any nvcc call defined."""
    in_place: list[InPlace] = field(default_factory=list)
    over: threading.Event = field(default_factory=threading.Event)

    @classmethod
    def of(
        cls,
        job: Job,
        snapshot: Snapshot,
        opened: OpenedFiles,
        tracker: CallTracker,
        jobs: Parallelism,
        journal: JournalKeeper,
    ) -> Self:
        files, looks_ahead = LiveFiles(snapshot), jobs.ahead is not None
        early = EarlyReads(snapshot, files, is_on=looks_ahead)
        relay = Relay(job, snapshot, gathers=looks_ahead)
        steps = StepReads(job.blobs, opened, early)
        return cls(job, snapshot, files, opened, early, steps, relay, tracker, jobs, journal)

    @property
    def looks_ahead(self) -> bool:
        return self.jobs.ahead is not None

    @property
    def rests_on_likeness(self) -> bool:
        return any(one.result.likenesses for one in self.compiles)

    def timed(self, result: Result, source: str) -> Timed:
        """`source` is the absolute path of a call's first source."""
        path = source.removeprefix(f"{SOURCES}/")
        entry = self.job.blobs.tree(self.job.action.tree).get(path)
        named = {"source": path, "content": entry.content} if entry else {}
        return Timed.model_validate(
            named | {"seconds": result.seconds, "peak_memory": result.peak_memory}
        )

    @cached_property
    def urgent(self) -> set[str]:
        """The calls whose own source was edited, if they are few. They need not wait for hits."""
        tree = self.job.blobs.tree(self.job.action.tree)
        edited = {
            name
            for name, last in self.tracker.last.calls.items()
            if last.source and (entry := tree.get(last.source)) and entry.content != last.content
        }
        return edited if len(edited) < self.tracker.slots else set()

    def deliver(self, caller: Caller, result: Result) -> bool:
        return caller.deliver(result, self.snapshot.take_as_written)

    def note_failure(self) -> None:
        """Call this before a caller is told that it failed.

        Its build tool would then wait for all the calls that it has started. When looking ahead,
        those may be most of the build, so the run is cancelled and repeated with fewer jobs.
        """
        self.tracker.has_failures = True
        if self.looks_ahead and self.tracker.open_calls > self.jobs.usual:
            self.job.cancelled.set()
            self.over.wait()
            raise CallerLeftError

    def withdraw(self, step: Step, result: Result, place: str, reason: str) -> None:
        self.relay.withdraw(step, result)
        notice = f"cukiln: the compile of {step.name} runs {place}, as {reason}. "
        self.job.log.write(os.fsencode(f"{notice}Its earlier run does not count.\n"))
