"""The folders that a sandbox sees as /src, /out and /tmp.

Sources are copies, never links to blobs, and stay from one action to the next. A file's change
time, which no sandbox can set, tells whether it is still as it was laid down.
"""

import hashlib
import os
import shutil
import stat
import time
from collections.abc import Mapping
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
    def __init__(self, root: Path) -> None:
        self._begin(root)

    def _begin(self, root: Path) -> None:
        self.root = root
        self._sources = root / "src"
        self._laid: dict[str, tuple[Entry, Signature]] = {}
        self._later: Mapping[str, int] = {}
        for name in MOUNTS:
            (root / name).mkdir(parents=True)

    def _begin_again(self) -> None:
        """Under a new name, since a container may still have the old folders mounted."""
        discard(self.root)
        self._begin(self.root.with_suffix(f".{time.time_ns()}"))

    def reset(self, tree: Tree, blobs: BlobStore, later: Mapping[str, int] = {}) -> None:
        """`later` has the seconds by which some files' mtimes are after the others'."""
        self.empty_scratch()
        # Forgotten, and so laid down again.
        for path, _ in self._later.items() ^ later.items():
            self._laid.pop(path, None)
        try:
            intact = self._prune(tree)
        except OSError:
            self._begin_again()
            intact = set()
        self._later = later
        blobs.prefetch(e.content for path, e in tree.items() if e.is_file and path not in intact)
        for folder in sorted(tree.folders - intact):
            (self._sources / folder).mkdir()
        for path, entry in tree.items():
            if entry.kind != "folder" and path not in intact:
                self._lay(path, entry, blobs)
        for folder in ("", *tree.folders):
            _settle_folder(f"{self._sources}/{folder}")

    def changes(self) -> list[str]:
        """The files and links under /src that were written since `reset`, by their paths there.

        A folder whose path is too long to store is listed in place of what it holds.
        """
        changed, pending = [], [""]
        while pending:
            prefix = pending.pop()
            with os.scandir(f"{self._sources}/{prefix}") as children:
                for child in children:
                    path, laid = prefix + child.name, self._laid.get(prefix + child.name)
                    is_short = len(os.fsencode(path)) <= MAX_PATH_BYTES
                    if is_short and child.is_dir(follow_symlinks=False):
                        pending.append(f"{path}/")
                    elif not (laid and _is_as_laid(child, *laid)):
                        changed.append(f"{sandbox.SOURCES}/{path}")
        return sorted(changed)

    def empty_scratch(self) -> None:
        try:
            for folder in (self.root / "out", self.root / "tmp"):
                folder.chmod(_FOLDER_MODE)
                for child in folder.iterdir():
                    remove(child)
        except OSError:
            self._begin_again()

    def locate(self, path: str) -> Path | None:
        """Where an absolute path of the sandbox is on the host, with links followed in its view.

        None if it loops, leads out of the workspace, or grows too long for the host.
        """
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
            _settle_folder(f"{self._sources}/{prefix}")
            with os.scandir(f"{self._sources}/{prefix}") as children:
                for child in list(children):
                    path, status = prefix + child.name, child.stat(follow_symlinks=False)
                    if stat.S_ISDIR(status.st_mode) and path in tree.folders:
                        pending.append(f"{path}/")
                    elif self._laid.get(path) != (tree.get(path), signature(status)):
                        remove(Path(child.path))
                        continue
                    intact.add(path)
        self._laid = {path: laid for path, laid in self._laid.items() if path in intact}
        return intact

    def _lay(self, path: str, entry: Entry, blobs: BlobStore) -> None:
        target = self._sources / path
        if entry.kind == "link":
            target.symlink_to(entry.content)
        else:
            shutil.copyfile(blobs.path(entry.content), target)
            target.chmod(0o755 if entry.kind == "executable" else 0o644)
        seconds = sandbox.EPOCH + self._later.get(path, 0)
        os.utime(target, (seconds, seconds), follow_symlinks=False)
        self._laid[path] = (entry, signature(target.lstat()))


def _is_as_laid(file: os.DirEntry[str], entry: Entry, before: Signature) -> bool:
    """Docker gives every file another owner, which moves its change time and nothing else."""
    status = file.stat(follow_symlinks=False)
    now = signature(status)
    if now == before or now._replace(changed_ns=before.changed_ns) != before:
        return now == before
    if not entry.is_file:
        return True
    if stat.S_IMODE(status.st_mode) != (0o755 if entry.kind == "executable" else 0o644):
        return False
    with Path(file).open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest() == entry.content


def _settle_folder(folder: str) -> None:
    status = os.lstat(folder)
    if stat.S_IMODE(status.st_mode) != _FOLDER_MODE:
        Path(folder).chmod(_FOLDER_MODE)
    if status.st_mtime != sandbox.EPOCH:
        os.utime(folder, _TIMES)
