"""Notices a full disk while a job runs, since the job's programs do not reliably say so.

ptxas and fatbinary can exit with 0 and leave a file cut short. cicc crashes, gcc may name another
error, and nvcc then removes its temporary files, so that the disk has room again afterwards.
"""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread

from cukiln.core.limits import MIB
from cukiln.store.outage import disk_full
from cukiln_worker.executors.base import Command, Exit, Session

_RESERVE_BYTES = 64 * MIB
"""A disk with less free space counts as full, since it could fill and empty between two looks."""
_LOOK_SECONDS = 0.05


class DiskWatch:
    """Remembers whether a disk was ever full during one attempt at a job."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._was_full = folder, False

    def _is_full(self) -> bool:
        total, _, free = shutil.disk_usage(self._folder)
        # A file system with no limit, such as ramfs, reports 0 for both.
        return total > 0 and free < _RESERVE_BYTES

    def was_full(self) -> bool:
        if self._is_full():
            self._was_full = True
        return self._was_full

    def require_room(self) -> None:
        if self._is_full():
            raise disk_full(self._folder)

    def require_never_full(self) -> None:
        if self.was_full():
            raise disk_full(self._folder)

    @contextmanager
    def watching(self) -> Iterator[None]:
        ended = Event()

        def look() -> None:
            while not (self.was_full() or ended.wait(_LOOK_SECONDS)):
                pass

        watcher = Thread(target=look, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            ended.set()
            watcher.join()


class WatchedSession:
    """Raises `disk-full` at the end of a command, before anything can cache what it wrote."""

    def __init__(self, session: Session, disk: DiskWatch) -> None:
        self._session, self._disk = session, disk

    @property
    def peak_memory(self) -> int:
        return self._session.peak_memory

    @property
    def cpu_seconds(self) -> float:
        return self._session.cpu_seconds

    def run(self, command: Command, write: Callable[[bytes], None]) -> Exit:
        self._disk.require_never_full()
        ended = self._session.run(command, write)
        if ended.stopped != "cancelled":
            self._disk.require_never_full()
        return ended
