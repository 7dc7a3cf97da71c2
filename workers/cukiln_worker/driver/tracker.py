"""Follows a driver's calls: for their names, the build's progress, and the next run's timetable."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from cukiln.core.actions.action import HostCompiles, Result
from cukiln.core.digest import key_of
from cukiln.core.drivers import timetable
from cukiln.core.drivers.timetable import Timed, Timetable
from cukiln.core.drivers.tool_count import ToolCount, last_count
from cukiln.core.limits import MAX_ACTIONS
from cukiln.core.sandbox import SOURCES
from cukiln.protocol.messages import Outlook, PhaseEntry
from cukiln.store.blobs import BlobLostError
from cukiln_worker.jobs.job import Job

_LONGEST_LABEL = 400
_ROLE = "timetable"


@dataclass(eq=False)
class Call:
    name: str
    """In the timetable."""
    last: Timed | None
    timed: Timed | None = None
    """Set once it has succeeded."""
    is_reused: bool = False

    def succeeded(self, result: Result, timed: Timed, *, is_reused: bool) -> None:
        # A run that the phase cache served says nothing of what a real one costs.
        is_representative = result.compiled != () or self.last is None
        self.timed, self.is_reused = timed if is_representative else self.last, is_reused


class CallTracker:
    def __init__(self, job: Job, last: Timetable, slots: int) -> None:
        self.last, self.slots = last, slots
        self.is_configured = False
        """Configure is over."""
        self.has_failures = False
        self._job, self._lock = job, threading.Lock()
        self._labels = Counter[str]()
        self._steps = 0
        self._open: set[Call] = set()
        self._ended: list[Call] = []
        self._host = Counter[str]()
        self._count = ToolCount()
        self._clock, self._slot_seconds, self._other_seconds = time.monotonic(), 0.0, 0.0

    @property
    def open_calls(self) -> int:
        return len(self._open)

    @property
    def has_room_for_steps(self) -> bool:
        return self._steps < MAX_ACTIONS

    @property
    def host_compiles(self) -> HostCompiles:
        return HostCompiles(**self._host)

    def begin(self) -> None:
        """Configure's time is not recorded, since the next run may well find it cached."""
        with self._lock:
            self._tick()
            self._other_seconds = 0.0
            self.is_configured, self.has_failures = True, False

    def new_label(self, wanted: str) -> str:
        label = wanted.removeprefix(f"{SOURCES}/").replace("#", "_")[-_LONGEST_LABEL:]
        with self._lock:
            self._steps += 1
            self._labels[label] += 1
            return label if self._labels[label] == 1 else f"{label}#{self._labels[label]}"

    @contextmanager
    def call(self, name: str, host_sources: int = 0) -> Iterator[Call]:
        call = Call(name, self.last.calls.get(name))
        with self._lock:
            self._tick()
            self._open.add(call)
            self._host["total"] += host_sources
        try:
            yield call
        finally:
            with self._lock:
                self._tick()
                self._open.remove(call)
                if call.timed:
                    self._ended.append(call)
                    self._host.update(done=host_sources, reused=host_sources * call.is_reused)

    def write_log(self, output: bytes) -> None:
        self._job.log.write(output)
        self._count = last_count(output) or self._count

    def outlook(self) -> Outlook:
        with self._lock:
            self._tick()
            now = timetable.SoFar(
                open={call.name for call in self._open},
                reused={call.name for call in self._ended if call.is_reused},
                ran={c.name: c.timed.seconds for c in self._ended if c.timed and not c.is_reused},
                slot_seconds=self._slot_seconds,
                other_seconds=self._other_seconds,
            )
        left = timetable.seconds_left(self.last, now, self.slots) if self.is_configured else None
        return Outlook(host_compiles=self.host_compiles, seconds_left=left, **self._count._asdict())

    def timetable(self, *, is_whole: bool) -> Timetable:
        """A run that failed adds to what was known."""
        self._tick()
        calls = {call.name: call.timed for call in self._ended if call.timed}
        if not is_whole:
            return self.last.model_copy(update={"calls": self.last.calls | calls})
        fields = {"calls": calls, "is_whole": True, "other_seconds": self._other_seconds}
        return self.last.model_copy(update=fields)

    def _tick(self) -> None:
        before, self._clock = self._clock, time.monotonic()
        self._slot_seconds += (self._clock - before) * min(len(self._open), self.slots)
        self._other_seconds += (self._clock - before) * (not self._open)


def last_timetable(job: Job) -> Timetable:
    with suppress(BlobLostError):
        for entry in job.coordinator.look_up_phases([_key(job)]).values():
            last = Timetable.model_validate_json(job.blobs.get(entry.outputs[_ROLE]))
            tree = job.blobs.tree(job.action.tree)
            are_there = [call.source in tree for call in last.calls.values() if call.source]
            # Two projects may have one name.
            if 2 * sum(are_there) >= len(are_there):
                return last
    return Timetable()


def keep_timetable(job: Job, table: Timetable) -> None:
    if job.lease.writes_cache and table.calls:
        stored = job.blobs.put(table.model_dump_json(exclude_defaults=True).encode())
        entry = PhaseEntry(outputs={_ROLE: stored.digest}, log=None)
        job.coordinator.remember_phases({_key(job): entry})


def _key(job: Job) -> str:
    action = job.action
    return key_of(_ROLE, job.lease.identity, action.argv, action.environment.get("CUDAARCHS"))
