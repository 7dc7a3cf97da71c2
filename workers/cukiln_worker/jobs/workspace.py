"""The folders that a sandbox sees as /src, /out and /tmp.

Sources are copies, never links to blobs, and stay from one action to the next. A file's change
time, which no sandbox can set, tells whether it is still as it was laid down.
"""

import os
import shutil
import stat
from pathlib import Path

from cukiln.core import sandbox
from cukiln.core.sources.tree import MAX_LINK_HOPS, Entry, Tree
from cukiln.store.blobs import BlobStore

MOUNTS = ("src", "out", "tmp")
_TIMES = (sandbox.EPOCH, sandbox.EPOCH)
_FOLDER_MODE = 0o755

Signature = tuple[int, int, int, int]


def signature(status: os.stat_result) -> Signature:
    return (status.st_ino, status.st_ctime_ns, status.st_mtime_ns, status.st_size)


def remove(path: Path) -> None:
    """Removes anything, whatever modes a sandbox left on it, and follows no link."""
    pending, emptied = [path], []
    while pending:
        current = pending.pop()
        if current.is_symlink() or not current.is_dir():
            current.unlink(missing_ok=True)
        else:
            current.chmod(0o700)
            emptied.append(current)
            pending += current.iterdir()
    for folder in reversed(emptied):
        folder.rmdir()


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._sources = root / "src"
        self._laid: dict[str, tuple[Entry, Signature]] = {}
        for name in MOUNTS:
            (root / name).mkdir(parents=True)

    def reset(self, tree: Tree, blobs: BlobStore) -> None:
        self.empty_scratch()
        intact = self._prune(tree)
        blobs.prefetch(e.content for path, e in tree.items() if e.is_file and path not in intact)
        for folder in sorted(tree.folders - intact):
            (self._sources / folder).mkdir()
        for path, entry in tree.items():
            if entry.kind != "folder" and path not in intact:
                self._lay(path, entry, blobs)
        for folder in ("", *tree.folders):
            _settle_folder(f"{self._sources}/{folder}")

    def changes(self) -> list[str]:
        """The files and links under /src that were written since `reset`, by their paths there."""
        changed, pending = [], [""]
        while pending:
            prefix = pending.pop()
            with os.scandir(f"{self._sources}/{prefix}") as children:
                for child in children:
                    path, laid = prefix + child.name, self._laid.get(prefix + child.name)
                    if child.is_dir(follow_symlinks=False):
                        pending.append(f"{path}/")
                    elif not laid or laid[1] != signature(child.stat(follow_symlinks=False)):
                        changed.append(f"{sandbox.SOURCES}/{path}")
        return sorted(changed)

    def empty_scratch(self) -> None:
        for folder in (self.root / "out", self.root / "tmp"):
            folder.chmod(_FOLDER_MODE)
            for child in folder.iterdir():
                remove(child)

    def locate(self, path: str) -> Path | None:
        """Where an absolute path of the sandbox is on the host, with links followed in its view.

        None if it loops or leads out of the workspace.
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
                if not candidate.is_symlink():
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
        os.utime(target, _TIMES, follow_symlinks=False)
        self._laid[path] = (entry, signature(target.lstat()))


def _settle_folder(folder: str) -> None:
    status = os.lstat(folder)
    if stat.S_IMODE(status.st_mode) != _FOLDER_MODE:
        Path(folder).chmod(_FOLDER_MODE)
    if status.st_mtime != sandbox.EPOCH:
        os.utime(folder, _TIMES)
