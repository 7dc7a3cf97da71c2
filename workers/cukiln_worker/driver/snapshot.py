"""Turns a live sandbox's /src into trees, reading only the files that changed.

The sandbox goes on running, so every open is relative to a folder and follows no link.
"""

import os
import posixpath
import re
import stat
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import IO

from cukiln.core import sandbox
from cukiln.core.limits import MAX_FILES
from cukiln.core.problems import RefusedError
from cukiln.core.sources.tree import Entry, Tree, check_path
from cukiln.store.blobs import BlobStore

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW | os.O_CLOEXEC
_DEEPEST = 200
_CLOCK_TICK_NS = 20_000_000
_BY_PRODUCT = re.compile(
    r"\.(ii|gpu|module_id|cudafe1\.\w+(\.c)?|d|log|ninja_log|ninja_deps|profile\.gz)$"
)
_LINKER_INPUT = re.compile(r"\.(o|obj|a|lo|so(\.\d+)*)$")

Signature = tuple[int, int, int, int, int]
"""Mode, inode, size, mtime and change time."""
_NO_SIGNATURE = (0, 0, 0, 0, 0)


class Snapshot:
    def __init__(self, sources: Path, laid: Tree, blobs: BlobStore) -> None:
        """The folder must hold exactly `laid`."""
        self._sources = sources
        self._blobs = blobs
        self.present: dict[str, Signature] = {}
        self.scan()
        self._first = self.present
        self._known = {path: (self._first[path], e) for path, e in laid.items() if e.is_file}

    def scan(self) -> None:
        self.present = {}
        self._walk(os.open(self._sources, _FOLDER), "")

    def is_made(self, path: str) -> bool:
        # Under Docker the change time also moves when the files change hands.
        return self._first.get(path, _NO_SIGNATURE)[:-1] != self.present[path][:-1]

    def for_compile(self, named: Collection[str], *, links: bool) -> Tree:
        """Without the bulky files that the build made and no compile reads, unless `named`."""

        def is_wanted(path: str) -> bool:
            return (
                not self.is_made(path)
                or not (_BY_PRODUCT.search(path) or (not links and _LINKER_INPUT.search(path)))
                or posixpath.basename(path) in named
            )

        return self.tree(is_wanted)

    def tree(self, wanted: Callable[[str], bool]) -> Tree:
        entries, folders = {}, set()
        for path, signature in self.present.items():
            if stat.S_ISDIR(signature[0]):
                folders.add(path)
            elif wanted(path) and (entry := self.entry(path)):
                entries[path] = entry
        filled = {path.rpartition("/")[0] for paths in (entries, folders) for path in paths}
        return Tree(entries | dict.fromkeys(folders - filled, Entry("folder")))

    def entry(self, path: str) -> Entry | None:
        """Stores the file if need be. None if it is gone, or is no file or link."""
        signature = self.present.get(path)
        known = self._known.get(path)
        if signature is None or (known and known[0] == signature):
            return known[1] if known and signature else None
        is_settled = time.time_ns() - signature[-1] > _CLOCK_TICK_NS
        try:
            check_path(path)
            entry = self._read(path, signature[0])
        except (OSError, RefusedError):
            return None
        # Within one tick a file can change again and keep its times.
        if is_settled:
            self._known[path] = (signature, entry)
        return entry

    def open(self, path: str) -> IO[bytes]:
        folder, name = self._folder_of(path)
        try:
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_CLOEXEC
            descriptor = os.open(name, flags, dir_fd=folder)
        finally:
            os.close(folder)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise OSError(f"{path} is not a plain file")
        return os.fdopen(descriptor, "rb")

    def _read(self, path: str, mode: int) -> Entry:
        if not stat.S_ISLNK(mode):
            with self.open(path) as stream:
                kind = mode & stat.S_IXUSR
                return Entry("executable" if kind else "file", *self._blobs.put_stream(stream))
        folder, name = self._folder_of(path)
        try:
            target = os.readlink(name, dir_fd=folder)
        finally:
            os.close(folder)
        if not target.isprintable():
            raise OSError(f"the target of {path} is not UTF-8")
        # A tree can follow only relative links.
        if f"{target}/".startswith(f"{sandbox.SOURCES}/"):
            target = posixpath.relpath(target, posixpath.dirname(f"{sandbox.SOURCES}/{path}"))
        return Entry("link", target)

    def _folder_of(self, path: str) -> tuple[int, str]:
        *parents, name = path.split("/")
        folder = os.open(self._sources, _FOLDER)
        for parent in parents:
            try:
                inner = os.open(parent, _FOLDER, dir_fd=folder)
            finally:
                os.close(folder)
            folder = inner
        return folder, name

    def _walk(self, folder: int, prefix: str) -> None:
        try:
            for name in os.listdir(folder):
                if len(self.present) > 5 * MAX_FILES:
                    return
                # The build may remove a file at any moment.
                with suppress(OSError):
                    seen = os.stat(name, dir_fd=folder, follow_symlinks=False)
                    path = prefix + name
                    if not stat.S_ISDIR(seen.st_mode):
                        times = (seen.st_mtime_ns, seen.st_ctime_ns)
                        self.present[path] = (seen.st_mode, seen.st_ino, seen.st_size, *times)
                    elif name.isprintable() and prefix.count("/") < _DEEPEST:
                        self.present[path] = (stat.S_IFDIR, 0, 0, 0, 0)
                        self._walk(os.open(name, _FOLDER, dir_fd=folder), f"{path}/")
        finally:
            os.close(folder)
