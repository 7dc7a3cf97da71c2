"""One attempt at a run, as its handler sees it.

A job never changes. A wrapper that gives a handler something more passes on a copy.
"""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from threading import Event

from cukiln.core.actions.action import Action, Result
from cukiln.core.actions.usage import PhaseTime, Usage, summed
from cukiln.core.limits import SandboxLimits
from cukiln.core.toolchains.lock import Lock
from cukiln.protocol.coordinator import Coordinator
from cukiln.protocol.messages import Activity, Lease, Outlook
from cukiln.settings import Settings
from cukiln.store.blobs import BlobStore
from cukiln_worker.executors.base import Command, Executor
from cukiln_worker.jobs.capacity import Share
from cukiln_worker.jobs.disk_watch import DiskWatch
from cukiln_worker.jobs.log import Log
from cukiln_worker.jobs.workspace import Workspace
from cukiln_worker.jobs.workspaces import Workspaces
from cukiln_worker.roots.gpus import Gpu

_KEY_START = 12


class Meter:
    """What a job is doing, and what it has used."""

    def __init__(self) -> None:
        self.peak_memory = 0
        self._cpu_seconds = self._served_seconds = 0.0
        self._phases: list[PhaseTime] = []
        self._cacheable: dict[str, float] = {}
        self.outlook: Callable[[], Outlook | None] = lambda: None
        self.start()

    def start(self) -> None:
        """Ends the preparations, whose time is not the action's."""
        self.activity: Activity | None = None
        self._started, self._started_at = time.monotonic(), time.time()

    def show(self, text: str, done: int = 0, total: int = 0) -> None:
        self.activity = Activity(text=text, done=done, total=total)

    def add_cpu(self, seconds: float, phases: Iterable[PhaseTime]) -> None:
        self._cpu_seconds += seconds
        self._phases += phases

    def add_cacheable_phase(self, key: str, seconds: float, *, is_served: bool) -> None:
        self._cacheable[key[:_KEY_START]] = seconds
        self._served_seconds += seconds * is_served

    def usage(self, slots: int) -> Usage | None:
        if not self._cpu_seconds:
            return None
        return Usage(
            cpu_seconds=round(self._cpu_seconds, 4),
            phases=summed(self._phases),
            served_seconds=round(self._served_seconds, 4),
            cacheable_phases=self._cacheable,
            started_at=self._started_at,
            slots=slots,
        )

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self._started, 3)


@dataclass(frozen=True)
class Job:
    lease: Lease
    settings: Settings
    blobs: BlobStore
    coordinator: Coordinator
    executor: Callable[[], Executor]
    """Raises where this machine can have no sandbox."""
    workspaces: Workspaces
    share: Share
    limits: SandboxLimits
    log: Log
    disk: DiskWatch
    gpu: Gpu | None = None
    borrowed: Workspace | None = None
    meter: Meter = field(default_factory=Meter)
    cancelled: Event = field(default_factory=Event)

    @property
    def action(self) -> Action:
        return self.lease.action

    @property
    def command(self) -> Command:
        return Command(self.action.argv, self.action.folder, self.action.environment)

    @property
    def workspace(self) -> Workspace:
        assert self.borrowed, "the handler is not wrapped with in_workspace"
        return self.borrowed

    @cached_property
    def lock(self) -> Lock:
        return self.blobs.toolchain(self.action.toolchain)


Handler = Callable[[Job], Result]
