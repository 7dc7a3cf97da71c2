"""Serves nvcc's phases from the phase cache, and runs and stores those that it lacks."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from weakref import WeakValueDictionary

from cukiln.core.digest import key_of
from cukiln.protocol.messages import PhaseEntry
from cukiln.store.blobs import BlobLostError
from cukiln_worker.compile.nvcc.dryrun import Phase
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


@dataclass(frozen=True)
class Cacheable:
    phase: Phase
    key: str
    outputs: Mapping[str, str]
    """Each file's path, by its role."""
    unkeyed_names: Sequence[str] = ()
    """Parts of file names that the key leaves out. An output that holds one is not stored."""
    own_pid: str = ""
    """A pid that the key leaves out, since few outputs hold it."""

    @property
    def keys(self) -> list[str]:
        """The last is for outputs that hold `own_pid`."""
        return [self.key, key_of(self.key, self.own_pid)] if self.own_pid else [self.key]


def run_cached(job: Job, runner: Runner, wanted: Sequence[Cacheable]) -> list[Phase]:
    """Returns the phases that really ran."""
    with ExitStack() as held:
        # Locked in sorted order, so that two jobs cannot deadlock.
        for key in sorted({item.key for item in wanted}):
            held.enter_context(_lock_key(job, key))
        missed = [item for item in wanted if not _restore(job, runner, item)]
        asked_for = set[str]()
        try:
            with runner.trace.noting_variables() as asked_for:
                runner.run([item.phase for item in missed])
        finally:
            if job.lease.writes_cache:
                _store(job, runner, [item for item in missed if item.phase.status == 0], asked_for)
    return [item.phase for item in missed]


@contextmanager
def _lock_key(job: Job, key: str) -> Iterator[None]:
    """One job at a time for each key: a source's cubin and object then share one run of cicc."""
    with _key_locks_guard:
        lock = _key_locks.setdefault(key, threading.Semaphore())
    while not lock.acquire(timeout=_WAIT_SECONDS):
        if job.cancelled.is_set():
            raise PhaseFailedError(Exit(1, "cancelled"))
    try:
        yield
    finally:
        lock.release()


def _restore(job: Job, runner: Runner, item: Cacheable) -> bool:
    entry = next(filter(None, map(job.coordinator.look_up_phase, item.keys)), None)
    blobs = job.blobs
    # Release 0.1.0 did not record which stream a phase had printed on.
    if entry is None or (entry.log and entry.stdout_bytes is None):
        return False
    try:
        said = blobs.get(entry.log) if entry.log else b""
        for role, path in item.outputs.items():
            content = blobs.get(entry.outputs[role])
            runner.file(path).write_bytes(content.replace(_OWN_MARKER, _own_marker(path)))
    except BlobLostError:
        return False
    runner.trace.add(VARIABLE, entry.variables)
    item.phase.status, item.phase.said = 0, Streams.from_log(said, entry.stdout_bytes or 0)
    return True


def _store(job: Job, runner: Runner, ran: Sequence[Cacheable], variables: set[str]) -> None:
    blobs, entries = job.blobs, {}
    for item in ran:
        files = {role: runner.file(path) for role, path in item.outputs.items()}
        if not all(file.is_file() for file in files.values()):
            continue
        contents = {
            role: file.read_bytes().replace(_own_marker(item.outputs[role]), _OWN_MARKER)
            for role, file in files.items()
        }
        names = [os.fsencode(name) for name in item.unkeyed_names]
        if any(name in content for name in names for content in contents.values()):
            continue
        holds_pid = any(item.own_pid.encode() in content for content in contents.values())
        entries[item.keys[-1] if holds_pid else item.key] = PhaseEntry(
            outputs={role: blobs.put(content).digest for role, content in contents.items()},
            log=blobs.put(item.phase.said.log).digest if item.phase.said.log else None,
            stdout_bytes=len(item.phase.said.stdout),
            variables=tuple(sorted(variables)),
        )
    job.coordinator.remember_phases(entries)


def _own_marker(path: str) -> bytes:
    return b' "%s"\n' % os.fsencode(path)
