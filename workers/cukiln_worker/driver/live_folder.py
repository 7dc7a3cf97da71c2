"""What is in a running sandbox's /src, kept up to date at the cost of what changed.

The kernel's inotify says which paths to look at again. Each is watched before it is looked at, so
a change is either seen or reported later. Files are watched as well as folders, because a folder
is not told of a write through a hard link elsewhere. Where events were lost or watches have run
out, every path is looked at and compared by its times.

The sandbox goes on running, so every open is relative to a folder and follows no link.
"""

import errno
import logging
import os
import posixpath
import stat
import threading
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

from inotify_simple import INotify, flags

from cukiln.core.limits import MAX_FILES

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW | os.O_CLOEXEC
_FOLDER_EVENTS = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO | flags.ATTRIB
_FILE_EVENTS = flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE | flags.DONT_FOLLOW
_DEEPEST = 200
_CLOCK_TICK_NS = 20_000_000

log = logging.getLogger(__name__)


class Status(NamedTuple):
    mode: int
    inode: int = 0
    size: int = 0
    modified_ns: int = 0
    changed_ns: int = 0


def close_in_background(inotify: INotify) -> None:
    """Closing an inotify descriptor takes tens of milliseconds."""
    threading.Thread(target=inotify.close).start()


class LiveFolder:
    def __init__(self, root: Path) -> None:
        self.present: dict[str, Status] = {}
        self._root = root
        self._names = defaultdict[str, set[str]](set)
        """For each folder, the names in it that are in `present`."""
        self._watches: dict[str, int] = {}
        self._watched = defaultdict[int, set[str]](set)
        """For each watch, its paths: hard links share one."""
        self._unseen = {""}
        """To be looked at next time, with or without an event."""
        self._racy: set[str] = set()
        """Files that may change again and keep their times."""
        self._changed: set[str] = set()
        self._inotify: INotify | None = None
        try:
            self._inotify = INotify()
        except OSError as error:
            self._fall_back(error)
        self.refresh()

    def close(self) -> None:
        """From now on, each refresh looks at every path."""
        if self._inotify:
            close_in_background(self._inotify)
        self._inotify = None

    def refresh(self, mapped: Collection[int] = ()) -> set[str]:
        """Updates `present`, and returns the paths that may have changed since the last time.

        `mapped` are the inodes that a process may be writing through a memory map. Such a write
        causes no event until the file is closed, and need not move the file's times.
        """
        held = {p for p, seen in self.present.items() if seen.inode in mapped} if mapped else set()
        stale, self._unseen = self._unseen | held, set()
        events = self._inotify.read(timeout=0) if self._inotify else []
        for event in events:
            for path in self._watched.get(event.wd, ()):
                stale.add(posixpath.join(path, event.name) if event.name else path)
        if not self._inotify or any(event.mask & flags.Q_OVERFLOW for event in events):
            stale, self._racy = stale | self._racy | {""}, set()
        self._changed = set(stale)
        # Sorted, so that a folder comes before what is in it.
        for path in sorted(stale):
            if (parent := posixpath.dirname(path)) and parent not in self._names:
                continue
            with self._looking_at(path), self._folder_of(path) as (folder, name):
                self._visit(folder, name, path, mapped)
        return self._changed - {""}

    def open(self, path: str) -> BufferedReader:
        with self._folder_of(path) as (folder, name):
            how = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_CLOEXEC
            descriptor = os.open(name, how, dir_fd=folder)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise OSError(f"{path} is not a plain file")
        return os.fdopen(descriptor, "rb")

    def read_link(self, path: str) -> str:
        with self._folder_of(path) as (folder, name):
            return os.readlink(name, dir_fd=folder)

    def _visit(self, parent: int, name: str, path: str, mapped: Collection[int]) -> None:
        seen = os.stat(name, dir_fd=parent, follow_symlinks=False)
        if not stat.S_ISDIR(seen.st_mode):
            if path in self._names:
                self._forget(path)
            self._watch(path, f"/proc/self/fd/{parent}/{name}", _FILE_EVENTS)
            if self._inotify:
                seen = os.stat(name, dir_fd=parent, follow_symlinks=False)
            if time.time_ns() - seen.st_ctime_ns < _CLOCK_TICK_NS or seen.st_ino in mapped:
                self._racy.add(path)
            times = (seen.st_mtime_ns, seen.st_ctime_ns)
            self._record(path, Status(seen.st_mode, seen.st_ino, seen.st_size, *times))
        elif path.count("/") < _DEEPEST:
            folder = os.open(name, _FOLDER, dir_fd=parent)
            try:
                self._watch(path, f"/proc/self/fd/{folder}", _FOLDER_EVENTS)
                self._record(path, Status(stat.S_IFDIR))
                for child in self._names[path].union(os.listdir(folder)):  # noqa: PTH208
                    with self._looking_at(inner := f"{path}/{child}" if path else child):
                        self._visit(folder, child, inner, mapped)
            finally:
                os.close(folder)
        else:
            self._forget(path)

    @contextmanager
    def _looking_at(self, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # The build may remove a file at any moment. No event tells when other errors pass.
            self._forget(path)
            if not isinstance(error, FileNotFoundError):
                self._unseen.add(path)

    def _watch(self, path: str, place: str, events: int) -> None:
        if not self._inotify:
            return
        self._unwatch(path)
        try:
            # Added to, since a folder may just have taken the place of a file.
            self._watches[path] = self._inotify.add_watch(place, events | flags.MASK_ADD)
            self._watched[self._watches[path]].add(path)
        except OSError as error:
            self._unseen.add(path)
            if error.errno in (errno.ENOSPC, errno.ENOMEM):
                self._fall_back(error)

    def _unwatch(self, path: str) -> None:
        """The kernel keeps the watch for as long as the file has a name, which may be a new one."""
        if (watch := self._watches.pop(path, None)) is not None:
            self._watched[watch].discard(path)

    def _fall_back(self, reason: object) -> None:
        log.warning("Each nvcc call will scan all of /src, as inotify cannot watch it: %s", reason)
        self.close()

    def _record(self, path: str, status: Status) -> None:
        if path and self.present.get(path) != status:
            if path not in self.present and len(self.present) > 5 * MAX_FILES:
                raise OSError("too many files")
            self.present[path] = status
            self._changed.add(path)
            parent, _, name = path.rpartition("/")
            self._names[parent].add(name)

    def _forget(self, path: str) -> None:
        for child in self._names.pop(path, ()):
            self._forget(posixpath.join(path, child))
        self._unwatch(path)
        if self.present.pop(path, None):
            self._changed.add(path)
            parent, _, name = path.rpartition("/")
            self._names.get(parent, set()).discard(name)

    @contextmanager
    def _folder_of(self, path: str) -> Iterator[tuple[int, str]]:
        *parents, name = path.split("/")
        folder = os.open(self._root, _FOLDER)
        try:
            for parent in parents:
                folder, outer = os.open(parent, _FOLDER, dir_fd=folder), folder
                os.close(outer)
            yield folder, name or "."
        finally:
            os.close(folder)
