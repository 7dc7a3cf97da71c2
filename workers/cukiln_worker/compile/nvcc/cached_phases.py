"""Serves nvcc's phases from the phase cache, and stores those that ran."""

import os
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from weakref import WeakValueDictionary

from cukiln.core.compilers.shortcuts import Shortcut
from cukiln.protocol.messages import PhaseEntry
from cukiln.store.blobs import BlobLostError
from cukiln_worker.compile.nvcc.phase_keys import Cacheable, Key
from cukiln_worker.compile.nvcc.runner import PhaseFailedError, Runner
from cukiln_worker.compile.streams import Streams
from cukiln_worker.compile.trace import VARIABLE
from cukiln_worker.executors.base import Exit
from cukiln_worker.jobs.job import Job

_WAIT_SECONDS = 0.1
# cicc's stub names itself in line markers, and its name depends on the other archs.
_OWN_MARKER = b' "\0cukiln: this file\0"\n'
_key_locks: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()
_key_locks_guard = threading.Lock()


class CachedPhases:
    def __init__(self, job: Job, runner: Runner) -> None:
        self._job, self._runner = job, runner

    @contextmanager
    def locked(self, wanted: Sequence[Cacheable]) -> Iterator[None]:
        """One job at a time for each key: a source's cubin and object then share a run of cicc."""
        with ExitStack() as held:
            # Locked in sorted order, so that two jobs cannot deadlock.
            for key in sorted({item.exact[0].name for item in wanted}):
                held.enter_context(_lock_key(self._job, key))
            yield

    def keys_of(self, item: Cacheable) -> list[str]:
        return [key.name for keys in self._lists(item) for key in keys]

    def find(self, item: Cacheable) -> tuple[str, PhaseEntry] | None:
        keys = self.keys_of(item)
        entries = self._job.coordinator.look_up_phases(keys)
        return next(((key, entries[key]) for key in keys if key in entries), None)

    def serve(self, item: Cacheable) -> bool:
        if (found := self.find(item)) is None or not self.restore(item, found[1]):
            return False
        if any(found[0] == key.name for key in item.blind):
            self._runner.taken.add(Shortcut.LINE_BLIND)
        return True

    def restore(self, item: Cacheable, entry: PhaseEntry) -> bool:
        blobs = self._job.blobs
        # Release 0.1.0 did not record which stream a phase had printed on.
        if entry.log and entry.stdout_bytes is None:
            return False
        try:
            said = blobs.get(entry.log) if entry.log else b""
            for role, path in item.outputs.items():
                content = blobs.get(entry.outputs[role])
                self._runner.file(path).write_bytes(content.replace(_OWN_MARKER, _own_marker(path)))
        except BlobLostError:
            return False
        self._runner.trace.add(VARIABLE, entry.variables)
        self._job.meter.add_cacheable_phase(item.exact[0].name, entry.cpu_seconds, is_served=True)
        item.phase.status, item.phase.said = 0, Streams.from_log(said, entry.stdout_bytes or 0)
        return True

    def store(
        self, ran: Sequence[Cacheable], variables: Collection[str], cpu_seconds: float
    ) -> None:
        """`cpu_seconds` are each phase's."""
        blobs, entries = self._job.blobs, {}
        for item in ran:
            if (contents := self._contents(item)) is None:
                continue
            said = item.phase.said
            entry = PhaseEntry(
                outputs={role: blobs.put(content).digest for role, content in contents.items()},
                log=blobs.put(said.log).digest if said.log else None,
                stdout_bytes=len(said.stdout),
                variables=tuple(sorted(variables)),
                cpu_seconds=cpu_seconds,
            )
            self._job.meter.add_cacheable_phase(item.exact[0].name, cpu_seconds, is_served=False)
            for keys in [item.exact] if said.log else self._lists(item):
                if key := _first_fit(keys, contents.values()):
                    entries[key] = entry
        self._job.coordinator.remember_phases(entries)

    def _lists(self, item: Cacheable) -> list[Sequence[Key]]:
        return [item.exact, item.blind if Shortcut.LINE_BLIND in self._runner.shortcuts else ()]

    def _contents(self, item: Cacheable) -> dict[str, bytes] | None:
        """Its outputs by role, if they may be stored."""
        files = {role: self._runner.file(path) for role, path in item.outputs.items()}
        if item.phase.status != 0 or not all(file.is_file() for file in files.values()):
            return None
        contents = {
            role: file.read_bytes().replace(_own_marker(item.outputs[role]), _OWN_MARKER)
            for role, file in files.items()
        }
        names = [os.fsencode(name) for name in item.unkeyed_names]
        return None if _contains(contents.values(), names) else contents


def _first_fit(keys: Sequence[Key], contents: Collection[bytes]) -> str | None:
    return next((key.name for key in keys if not _contains(contents, key.unless)), None)


def _contains(contents: Collection[bytes], parts: Sequence[bytes]) -> bool:
    return any(part in content for part in parts for content in contents)


@contextmanager
def _lock_key(job: Job, key: str) -> Iterator[None]:
    with _key_locks_guard:
        lock = _key_locks.setdefault(key, threading.Semaphore())
    while not lock.acquire(timeout=_WAIT_SECONDS):
        if job.cancelled.is_set():
            raise PhaseFailedError(Exit(1, "cancelled"))
    try:
        yield
    finally:
        lock.release()


def _own_marker(path: str) -> bytes:
    return b' "%s"\n' % os.fsencode(path)
