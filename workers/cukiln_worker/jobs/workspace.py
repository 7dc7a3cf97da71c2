"""The folders that a sandbox sees as /src, /out and /tmp.

Sources are copies, never links to blobs, and stay from one action to the next. A file's change
time, which no sandbox can set, tells whether it is still as it was laid down.
"""

import hashlib
import os
import posixpath
import shutil
import stat
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cukiln.core import sandbox
from cukiln.core.sources.tree import MAX_LINK_HOPS, MAX_PATH_BYTES, Entry, Tree
from cukiln.store.blobs import BlobStore
from cukiln_worker.jobs.removal import discard, remove

MOUNTS = ("src", "out", "tmp")
_TIMES = (sandbox.EPOCH, sandbox.EPOCH)
_FOLDER_MODE = 0o755


class Signature(NamedTuple):
    inode: int
    changed_ns: int
    modified_ns: int
    size: int


def signature(status: os.stat_result) -> Signature:
    return Signature(status.st_ino, status.st_ctime_ns, status.st_mtime_ns, status.st_size)


class Workspace:
    def __init__(self, root: Path, *, is_read_only: bool = False) -> None:
        """With `is_read_only`, no sandbox may write its sources, so two may link to one file."""
        self._is_read_only = is_read_only
        self.diverted: Mapping[str, str] | None = None
        """Set while /src is another's folder: where in /tmp each file for /src is written."""
        self._create(root)

    def _create(self, root: Path) -> None:
        self.root = root
        self._sources = root / "src"
        self._laid: dict[str, tuple[Entry, Signature]] = {}
        self._mtime_offsets: Mapping[str, int] = {}
        for name in MOUNTS:
            (root / name).mkdir(parents=True)

    def _recreate(self) -> None:
        """Under a new name, since a container may still have the old folders mounted."""
        discard(self.root)
        self._create(self.root.with_suffix(f".{time.time_ns()}"))

    def reset(
        self,
        tree: Tree,
        blobs: BlobStore,
        mtime_offsets: Mapping[str, int] = {},
        donor: "Workspace | None" = None,
    ) -> None:
        """`mtime_offsets` has the seconds by which some files' mtimes are after the others'.

        The files that `donor` has are linked and not copied. Both must be read-only.
        """
        self.empty_scratch()
        # A file whose mtime must change is forgotten, and so written again.
        for path, _ in self._mtime_offsets.items() ^ mtime_offsets.items():
            self._laid.pop(path, None)
        try:
            intact = self._prune(tree)
        except OSError:
            self._recreate()
            intact = set()
        self._mtime_offsets = mtime_offsets
        blobs.prefetch(e.content for path, e in tree.items() if e.is_file and path not in intact)
        for folder in sorted(tree.folders - intact):
            (self._sources / folder).mkdir()
        for path, entry in tree.items():
            if entry.kind != "folder" and path not in intact:
                self._lay(path, entry, blobs, donor)
        for folder in ("", *tree.folders):
            _reset_mode_and_mtime(f"{self._sources}/{folder}")

    def changes(self) -> list[str]:
        """The files and links under /src that were written since `reset`, by their paths there.

        A folder whose path is too long to store is listed in place of what it holds.
        """
        if self.diverted is not None:
            return sorted(
                path for path in self.diverted if (at := self.locate(path)) and at.exists()
            )
        changed, pending = [], [""]
        while pending:
            prefix = pending.pop()
            with os.scandir(f"{self._sources}/{prefix}") as children:
                for child in children:
                    path = prefix + child.name
                    is_short = len(os.fsencode(path)) <= MAX_PATH_BYTES
                    if is_short and child.is_dir(follow_symlinks=False):
                        pending.append(f"{path}/")
                    elif not self._is_as_laid(path, child):
                        changed.append(f"{sandbox.SOURCES}/{path}")
        return sorted(changed)

    def empty_scratch(self) -> None:
        self.diverted = None
        try:
            for folder in (self.root / "out", self.root / "tmp"):
                folder.chmod(_FOLDER_MODE)
                for child in folder.iterdir():
                    remove(child)
        except OSError:
            self._recreate()

    def locate(self, path: str) -> Path | None:
        """Where an absolute path of the sandbox is on the host, with links followed in its view.

        None if it loops, leads out of the workspace, or grows too long for the host.
        """
        if self.diverted is not None:
            path = self.diverted.get(posixpath.normpath(path), path)
        pending, reached, hops = path.split("/")[::-1], list[str](), 0
        while pending:
            name = pending.pop()
            if name == "..":
                reached = reached[:-1]
            elif name not in ("", "."):
                if not reached and name not in MOUNTS:
                    return None
                candidate = self.root.joinpath(*reached, name)
                try:
                    is_link = candidate.is_symlink()
                except OSError:
                    return None
                if not is_link:
                    reached.append(name)
                    continue
                target, hops = os.readlink(candidate), hops + 1  # noqa: PTH115
                if hops > MAX_LINK_HOPS:
                    return None
                reached = [] if target.startswith("/") else reached
                pending += target.split("/")[::-1]
        return self.root.joinpath(*reached) if reached else None

    def _prune(self, tree: Tree) -> set[str]:
        """Removes whatever is not as the tree has it, and returns the paths that are."""
        intact, pending = set(), [""]
        while pending:
            prefix = pending.pop()
            _reset_mode_and_mtime(f"{self._sources}/{prefix}")
            with os.scandir(f"{self._sources}/{prefix}") as children:
                for child in list(children):
                    path, status = prefix + child.name, child.stat(follow_symlinks=False)
                    if stat.S_ISDIR(status.st_mode) and path in tree.folders:
                        pending.append(f"{path}/")
                    elif not self._is_as_laid(path, child) or self._laid[path] != (
                        tree.get(path),
                        self._signature(status),
                    ):
                        remove(Path(child.path))
                        continue
                    intact.add(path)
        self._laid = {path: laid for path, laid in self._laid.items() if path in intact}
        return intact

    def _lay(self, path: str, entry: Entry, blobs: BlobStore, donor: "Workspace | None") -> None:
        target = self._sources / path
        if (
            donor
            and entry.is_file
            and donor._mtime_offsets.get(path) == self._mtime_offsets.get(path)
        ):
            # Some file systems have no links.
            with suppress(KeyError, OSError):
                if (laid := donor._laid[path])[0] == entry:
                    os.link(f"{donor._sources}/{path}", target)
                    self._laid[path] = laid
                    return
        if entry.kind == "link":
            target.symlink_to(entry.content)
        else:
            shutil.copyfile(blobs.path(entry.content), target)
            target.chmod(0o755 if entry.kind == "executable" else 0o644)
        seconds = sandbox.EPOCH + self._mtime_offsets.get(path, 0)
        os.utime(target, (seconds, seconds), follow_symlinks=False)
        self._laid[path] = (entry, self._signature(target.lstat()))

    def _signature(self, status: os.stat_result) -> Signature:
        """Each new link to a file moves its change time."""
        found = signature(status)
        return found._replace(changed_ns=0) if self._is_read_only else found

    def _is_as_laid(self, path: str, file: os.DirEntry[str]) -> bool:
        """Docker gives every file another owner, which moves its change time and nothing else."""
        if path not in self._laid:
            return False
        (entry, before), status = self._laid[path], file.stat(follow_symlinks=False)
        now = self._signature(status)
        if now == before or now._replace(changed_ns=before.changed_ns) != before:
            return now == before
        if not _matches(file, status, entry):
            return False
        # Noted, or the whole tree would be laid down again. A link or an attribute must not last.
        with suppress(OSError):
            if status.st_nlink == 1 and not os.listxattr(file, follow_symlinks=False):
                self._laid[path] = (entry, now)
        return True


def _matches(file: os.DirEntry[str], status: os.stat_result, entry: Entry) -> bool:
    if not entry.is_file:
        return True
    if stat.S_IMODE(status.st_mode) != (0o755 if entry.kind == "executable" else 0o644):
        return False
    with Path(file).open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest() == entry.content


def _reset_mode_and_mtime(folder: str) -> None:
    status = os.lstat(folder)
    if stat.S_IMODE(status.st_mode) != _FOLDER_MODE:
        Path(folder).chmod(_FOLDER_MODE)
    if status.st_mtime != sandbox.EPOCH:
        os.utime(folder, _TIMES)
