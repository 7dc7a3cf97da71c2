"""The results of a driver's own calls, which its worker looks up and stores in bulk."""

import threading
import time
from collections.abc import Collection

from cukiln.core.actions.action import Result
from cukiln.core.digest import canonical_json
from cukiln_worker.jobs.job import Job

_FLUSH_SECONDS = 1.0


class CallCache:
    def __init__(self, job: Job, expected: Collection[str]) -> None:
        """`expected` are the keys that the last run used."""
        self._job, self._lock = job, threading.Lock()
        self._known: dict[str, list[Result]] = {}
        self._used: set[str] = set()
        self._new: list[tuple[str, Result]] = []
        self._flushed_at = time.monotonic()
        if expected and job.lease.reads_cache:
            self._known = job.coordinator.look_up_calls(expected)

    def look_up(self, key: str) -> list[Result]:
        """The newest first."""
        self._used.add(key)
        if key not in self._known and self._job.lease.reads_cache:
            return self._job.coordinator.look_up_calls([key]).get(key, [])
        return self._known.get(key, [])

    def remember(self, key: str, result: Result) -> None:
        if self._job.disk.was_full():
            # Its outputs, or the trace of what it read, may be cut short.
            return
        with self._lock:
            self._new.append((key, result))
            self._known.pop(key, None)
        if time.monotonic() > self._flushed_at + _FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        with self._lock:
            new, self._new, self._flushed_at = self._new, [], time.monotonic()
        if new:
            self._job.coordinator.remember_calls(new)

    def stored_keys(self) -> str | None:
        """The digest of a list of the keys that were used."""
        return (
            self._job.blobs.put(canonical_json(sorted(self._used))).digest if self._used else None
        )
