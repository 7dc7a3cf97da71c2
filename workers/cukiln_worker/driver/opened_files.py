"""Which of a driver's sources any program has opened, as the kernel's inotify reports it.

It sees static programs too. A watch stays with its file under any new name.

A file that was deleted, which ends its watch, counts as opened. Another may take its place and get
the same inode number, size and mtime, and nothing else would tell the two apart.
"""

import logging
import threading
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from inotify_simple import INotify, flags

from cukiln.core.sources.tree import Tree
from cukiln_worker.driver.live_folder import close_in_background

_FIRST_OPEN = flags.OPEN | flags.ONESHOT | flags.DONT_FOLLOW
_DRAIN_SECONDS = 0.05

log = logging.getLogger(__name__)


class OpenedFiles:
    def __init__(self, sources: Path, tree: Tree) -> None:
        """`sources` must hold `tree`."""
        self._unopened = {path for path, entry in tree.items() if entry.is_file}
        self._files = frozenset(self._unopened)
        self._watched = defaultdict[int, list[str]](list)
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._inotify: INotify | None = None
        try:
            self._inotify = INotify()
            for path in self._files:
                watch = self._inotify.add_watch(f"{sources}/{path}", _FIRST_OPEN)
                self._watched[watch].append(path)
        except OSError as error:
            log.warning("Any edit will run this build again, as inotify cannot watch it: %s", error)
            self.close()
        # The kernel's queue is short.
        threading.Thread(target=self._keep_draining, daemon=True).start()

    def close(self) -> None:
        """From now on, every file counts as opened."""
        self._closed.set()
        with self._lock:
            if self._inotify:
                close_in_background(self._inotify)
            self._inotify, self._unopened = None, set()

    def note(self, paths: Iterable[str]) -> None:
        """For what was read on another worker, or by a call that was reused."""
        with self._lock:
            self._unopened.difference_update(paths)

    def note_all(self) -> None:
        """For a call whose reads are not known."""
        self.note(self._files)

    def is_unopened(self, path: str) -> bool:
        self._drain()
        return path in self._unopened

    def so_far(self) -> frozenset[str]:
        self._drain()
        with self._lock:
            return self._files - self._unopened

    def _keep_draining(self) -> None:
        while not self._closed.wait(_DRAIN_SECONDS):
            self._drain()

    def _drain(self) -> None:
        with self._lock:
            for event in self._inotify.read(timeout=0) if self._inotify else ():
                if event.mask & flags.Q_OVERFLOW:
                    self._unopened.clear()
                elif event.mask & (flags.OPEN | flags.IGNORED):
                    self._unopened.difference_update(self._watched[event.wd])
