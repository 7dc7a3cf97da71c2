"""Stores a running driver's /src as trees, reading and writing only what changed."""

import hashlib
import io
import posixpath
import stat
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain

from cukiln.core import sandbox
from cukiln.core.drivers.reach import LINKER_INPUT, is_bulky
from cukiln.core.limits import MIB
from cukiln.core.problems import RefusedError
from cukiln.core.sources.pages import snapshot_of
from cukiln.core.sources.tree import Entry, Tree, check_path
from cukiln.store.blobs import Blob, BlobStore
from cukiln_worker.driver.live_folder import LiveFolder

# Replaces a file that cannot be stored. A compile that opens it is run again in place.
_STAND_IN = Entry("link", "/dev/fd/not-in-the-snapshot")
_Stream = io.BufferedReader | io.BytesIO


class OutputLimitError(Exception):
    """The snapshots of one run would store more than its output limit."""


class Snapshot:
    def __init__(
        self,
        folder: LiveFolder,
        laid: Tree,
        blobs: BlobStore,
        limit_bytes: int,
        *,
        is_checked: bool = False,
        is_unopened: Callable[[str], bool] = lambda path: False,
    ) -> None:
        """The folder must hold exactly `laid`. `is_unopened` vouches for a file of that tree.

        For calls that are checked it withholds no link, and marks the files that it cannot hold.
        """
        self._is_checked = is_checked
        self._is_unopened = is_unopened
        self.folder = folder
        self.lock = threading.RLock()
        """For this and the folder, while the build's calls are served."""
        self.on_change: list[Callable[[Collection[str]], None]] = []
        """Each is told the paths that a refresh finds may have changed."""
        self._hashed: dict[str, Entry] = {}
        """Files that were read, but not stored."""
        self._blobs = blobs
        self._room = limit_bytes
        self._stored = set(laid.blobs)
        """Content counts against the limit once, and the sources' not at all."""
        self._first = dict(folder.present)
        self._known = {path: entry for path, entry in laid.items() if entry.is_file}
        self._tree = laid
        self._pending = {*laid, *folder.present}
        """The paths at which the last tree may differ from the next."""
        self._included: dict[str, Entry] = {}
        """What the last tree holds, with every folder, empty or not."""
        self._children = Counter[str]()
        self._withheld = defaultdict[str, set[str]](set)
        """By their names, the bulky files that the build made and few compiles read."""
        self._asked_for: set[str] = set()

    def refresh(self, mapped: Collection[int] = ()) -> None:
        present = self.folder.present
        # Docker changes the owner of every source, and reading one again would count as an open.
        changed = [
            path
            for path in self.folder.refresh(mapped)
            if not (path in self._known and path in present and self._is_as_laid(path))
        ]
        for path in changed:
            self._known.pop(path, None)
            self._hashed.pop(path, None)
            self._pending.add(path)
        for tell in self.on_change:
            tell(changed)

    def _is_as_laid(self, path: str) -> bool:
        return not self.is_made(path) and self._is_unopened(path)

    def take_as_written(self, outputs: Mapping[str, Entry]) -> None:
        """Spares the hashing of files that were just restored, and that nothing has used yet."""
        with self.lock:
            self.refresh()
            for absolute, entry in outputs.items():
                path = absolute.removeprefix(f"{sandbox.SOURCES}/")
                status = self.folder.present.get(path)
                if status and stat.S_ISREG(status.mode) and status.size == entry.size:
                    self._hashed[path] = entry

    def removed(self) -> set[str]:
        return self._first.keys() - self.folder.present.keys()

    def text_of(self, path: str) -> str | None:
        """The start of a file that is named by its path in the sandbox."""
        inside = posixpath.normpath(path).removeprefix(f"{sandbox.SOURCES}/")
        if not inside.startswith("/"):
            with suppress(OSError), self.folder.open(inside) as file:
                return file.read(MIB).decode(errors="replace")
        return None

    def is_made(self, path: str) -> bool:
        # Under Docker the change time also moves when the files change owner.
        return self._first.get(path, ())[:-1] != self.folder.present[path][:-1]

    def for_compile(self, named: Collection[str], *, links: bool) -> str:
        """Stores a tree without the bulky files, unless they are `named` or the call `links`."""
        for path in filter(is_bulky, self._pending):
            namesakes = self._withheld[posixpath.basename(path)]
            status = self.folder.present.get(path)
            kinds_shown = (stat.S_IFDIR, stat.S_IFLNK) if self._is_checked else (stat.S_IFDIR,)
            is_withheld = (
                status and stat.S_IFMT(status.mode) not in kinds_shown and self.is_made(path)
            )
            (namesakes.add if is_withheld else namesakes.discard)(path)
        names = chain(named, filter(LINKER_INPUT.search, self._withheld) if links else ())
        asked_for = {path for name in names for path in self._withheld.get(name, ())}
        paths = self._pending | (asked_for ^ self._asked_for)
        self._pending, self._asked_for = set(), asked_for
        with self._blobs.batch():
            for path in paths:
                self._update(path)
            touched = (paths | {posixpath.dirname(path) for path in paths}) - {""}
            # Only an empty folder has an entry of its own.
            now = {p: None if self._children[p] else self._included.get(p) for p in touched}
            changes = {path: entry for path, entry in now.items() if entry != self._tree.get(path)}
            pages, digest = snapshot_of(self._tree, changes)
            for page in pages.values():
                self._store(True, None, io.BytesIO(page))
        self._tree = self._blobs.tree(digest)
        return digest

    def entry(self, path: str, *, is_limited: bool = False) -> Entry | None:
        """Stores the file if need be. None if it is gone, or cannot be held by a tree."""
        if path not in self._known and (status := self.folder.present.get(path)):
            try:
                check_path(path)
                self._known[path] = self._read(
                    path, status.mode, partial(self._store, is_limited, self._hashed.get(path))
                )
            except (OSError, RefusedError):
                self._pending.add(path)
        return self._known.get(path)

    def peek(self, path: str) -> Entry | None:
        """As `entry`, but stores nothing. What no tree can hold is a link that leads out."""
        if (found := self._known.get(path) or self._hashed.get(path)) is not None:
            return found
        if (status := self.folder.present.get(path)) is None:
            return None
        try:
            self._hashed[path] = self._read(path, status.mode, _hashed)
        except OSError:
            return _STAND_IN
        return self._hashed[path]

    def _update(self, path: str) -> None:
        is_withheld = path in self._withheld.get(posixpath.basename(path), ())
        is_wanted = not is_withheld or path in self._asked_for
        entry = self.entry(path, is_limited=True) if is_wanted else None
        if self._is_checked and is_wanted and not entry and path in self.folder.present:
            with suppress(RefusedError):
                check_path(path)
                entry = _STAND_IN
        before = self._included.pop(path, None)
        self._children[posixpath.dirname(path)] += bool(entry) - bool(before)
        if entry:
            self._included[path] = entry

    def _read(self, path: str, mode: int, name: Callable[[_Stream], Blob]) -> Entry:
        if stat.S_ISDIR(mode):
            return Entry("folder")
        if stat.S_ISLNK(mode):
            return _link(path, self.folder.read_link(path))
        with self.folder.open(path) as stream:
            blob = name(stream)
        return Entry("executable" if mode & stat.S_IXUSR else "file", *blob)

    def _store(self, is_limited: bool, known: Entry | None, stream: _Stream) -> Blob:
        blob = Blob(known.content, known.size) if known else _hashed(stream)
        if blob.digest not in self._stored:
            if is_limited and blob.size > self._room:
                raise OutputLimitError
            if not self._blobs.reserve(blob.digest):
                stream.seek(0)
                # The file may have changed since it was hashed, so only this blob surely exists.
                blob = self._blobs.put_stream(stream)
            self._room -= blob.size * is_limited
            self._stored.add(blob.digest)
        return blob


def _hashed(stream: _Stream) -> Blob:
    return Blob(hashlib.file_digest(stream, "sha256").hexdigest(), stream.seek(0, io.SEEK_END))


def _link(path: str, target: str) -> Entry:
    if not target.isprintable():
        raise OSError(f"the target of {path} is not UTF-8")
    # A tree can follow only relative links.
    if f"{target}/".startswith(f"{sandbox.SOURCES}/"):
        target = posixpath.relpath(target, posixpath.dirname(f"{sandbox.SOURCES}/{path}"))
    return Entry("link", target)
