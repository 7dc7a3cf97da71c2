"""One attempt at a run: what its handler works with, and how the outcome becomes a result."""

import logging
import re
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from threading import Event
from typing import Self

from cukiln import logs
from cukiln.app.documents import Activity
from cukiln.app.retention import packages
from cukiln.app.service import Service
from cukiln.app.work import outages
from cukiln.app.work.leases import Lease, Progress
from cukiln.core.actions.action import Result
from cukiln.core.limits import MIB
from cukiln.core.problems import Problem
from cukiln.core.sandbox import LINKER_VIEW, TOOLCHAIN
from cukiln.core.sources.tree import Entry
from cukiln.core.toolchains.lock import Lock
from cukiln.store.outage import disk_full
from cukiln_worker.executors.base import Command, Executor, Exit, Session, Stop
from cukiln_worker.jobs.capacity import Capacity
from cukiln_worker.jobs.log import Log
from cukiln_worker.jobs.outputs import BadOutputError, collect
from cukiln_worker.jobs.pids import shift_pids
from cukiln_worker.jobs.workspace import Workspace
from cukiln_worker.jobs.workspaces import Workspaces
from cukiln_worker.roots.gpus import Gpu
from cukiln_worker.roots.installed import InstalledToolchain
from cukiln_worker.roots.provide import provide

REPORT_SECONDS = 0.9
_KILLED = 128 + signal.SIGKILL
_NO_SPACE = b": No space left on device"
_KILLED_MESSAGE = re.compile(rb"died due to signal 9|Killed signal terminated program")

log = logging.getLogger(__name__)


class Job:
    def __init__(
        self,
        service: Service,
        lease: Lease,
        executor: Callable[[], Executor],
        workspaces: Workspaces,
        capacity: Capacity,
    ) -> None:
        self.service = service
        self.lease = lease
        self.action = lease.action
        self.cancelled = Event()
        self.activity: Activity | None = None
        # A handler may change these before it starts its sandbox.
        self.shim: Path | None = None
        self.gpu: Gpu | None = None
        self.paths = self.action.paths
        limits = service.settings.limits
        self.share = capacity.take(lease.action.lane, lease.memory)
        self.limits = replace(
            limits, memory_bytes=min(limits.memory_bytes, self.share.memory_limit)
        )
        self._capacity = capacity
        self.log = Log(service.blobs, limits.log_bytes)
        self._executor = executor
        self._workspaces = workspaces
        self._held = ExitStack()
        self._started = self._reported = time.monotonic()
        self._peak_memory = 0

    def __enter__(self) -> Self:
        # Left in place afterwards, for what this thread logs while it hands the result in.
        logs.context.set({"build": self.lease.build_id, "step": self.lease.step})
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self._held.close()
        log.info("The step ended", extra={"seconds": round(time.monotonic() - self._started, 3)})
        if error:
            outages.sit_out(self.service, self.cancelled)

    @property
    def command(self) -> Command:
        return Command(self.action.argv, self.action.folder, self.action.environment)

    @property
    def executor(self) -> Executor:
        return self._executor()

    @cached_property
    def lock(self) -> Lock:
        return Lock.model_validate_json(self.service.blobs.get(self.action.toolchain))

    @cached_property
    def toolchain(self) -> InstalledToolchain:
        def show(done: int, total: int) -> None:
            if done < total:
                text = f"Installing {self.lock.name}"
                self.activity = Activity(text=text, done=done, total=total)
            else:
                self.activity = Activity(text=f"Setting up {self.lock.name}")

        packages.supply(self.service, self.lock, show, self.cancelled)
        has_view = self.action.linker_sees_toolchain and self.lock.kind == "conda"
        paths = self.paths | ({LINKER_VIEW: TOOLCHAIN} if has_view else {})
        installed = provide(self.lock, self.service.settings, show, shim=self.shim, paths=paths)
        self.activity, self._started = None, time.monotonic()
        return installed

    @cached_property
    def workspace(self) -> Workspace:
        apart = None if self.lease.reads_cache else self.lease.build
        return self._held.enter_context(self._workspaces.borrow(apart))

    @contextmanager
    def sandbox(self) -> Iterator[Session]:
        """A session with the action's tree at /src, and nothing in /out or /tmp."""
        executor, toolchain, blobs = self.executor, self.toolchain, self.service.blobs
        executor.prepare(toolchain, self._announce)
        if self.activity:
            self.activity, self._started = None, time.monotonic()
        self.workspace.reset(blobs.tree(self.action.tree), blobs)
        with executor.session(
            toolchain, self.workspace.root, self.limits, self.cancelled, self.gpu
        ) as session:
            if not self.lease.reads_cache:
                shift_pids(session, self.lease.run)
            yield session
            self._peak_memory = max(self._peak_memory, session.peak_memory)

    def spare_slots(self, wanted: int) -> AbstractContextManager[int]:
        return self._capacity.spare_slots(self.share, wanted)

    def result(self, ended: Exit, *, collects: bool = True, after_failure: bool = False) -> Result:
        """Stores the log, and after a success the declared outputs. The session must be over.

        With `after_failure`, a command that failed has its outputs stored too.
        """
        stopped = ended.stopped or ("memory" if self.is_kill(ended) else None)
        problem = self._limit_problem(stopped) if stopped else None
        if ended.status != 0 and not problem:
            # A full disk is not the sources' fault.
            outages.require_room(self.service.settings.home)
            # It may have room again by now.
            if self.action.kind in ("compile", "generate") and _NO_SPACE in self.log.content():
                raise disk_full(self.service.settings.home)
        outputs: dict[str, Entry] = {}
        if collects and (ended.status == 0 or after_failure) and not problem:
            try:
                declared = self.action.outputs or self.workspace.changes()
                outputs = collect(self.workspace, declared, self.service.blobs, self.limits)
            except BadOutputError as error:
                problem = error.problem()
        return Result(
            exit_status=ended.status,
            outputs=outputs,
            log=self.log.store(),
            seconds=round(time.monotonic() - self._started, 3),
            peak_memory=self._peak_memory,
            problem=problem,
        )

    def _announce(self, text: str) -> None:
        self.activity = Activity(text=text)

    def is_due_to_report(self) -> bool:
        return time.monotonic() - self._reported > REPORT_SECONDS

    def progress(self) -> Progress:
        self._reported = time.monotonic()
        return Progress(self.activity, self.log.pieces())

    def is_kill(self, ended: Exit) -> bool:
        """As the kernel kills a compiler when the machine, not the sandbox, is out of memory."""
        if self.action.kind != "compile" or ended.status == 0:
            return False
        return ended.status == _KILLED or _KILLED_MESSAGE.search(self.log.content()) is not None

    def _limit_problem(self, stop: Stop) -> Problem:
        limits = self.limits
        code, cause, setting = {
            "time": ("timed-out", f"It ran past the limit of {limits.seconds:,g} s.", "SECONDS"),
            "memory": (
                "out-of-memory",
                f"It ran out of memory at {limits.memory_bytes // MIB:,} MiB.",
                "MEMORY_MB",
            ),
            "processes": (
                "too-many-processes",
                f"It passed the limit of {limits.processes:,} processes.",
                "PROCESSES",
            ),
            "output": (
                "too-much-output",
                f"It wrote more than the limit of {limits.output_bytes // MIB:,} MiB.",
                "OUTPUT_MB",
            ),
            "cancelled": ("cancelled", "It was cancelled.", ""),
        }[stop]
        remedy = (
            f"Split the work, or give the worker more: see CUKILN_ACTION_{setting}."
            if setting
            else ""
        )
        return Problem("error", code, cause, remedy)
