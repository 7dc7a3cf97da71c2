"""Reads a folder into a tree."""

import os
import stat
from collections.abc import Callable, Iterable
from pathlib import Path

from cukiln.client.hashes import FileHashes
from cukiln.client.manifest import DEFAULT_OUTPUT, MANIFEST, PARTIAL, Manifest
from cukiln.client.sources.ignores import Ignores
from cukiln.core.limits import GIB, MAX_FILES, MAX_UNPACKED_BYTES
from cukiln.core.problems import RefusedError, TooLargeError
from cukiln.core.sources.tree import Entry, Tree
from cukiln.folders import cache_folder, home_folder

_NEVER_SENT = frozenset({".git", DEFAULT_OUTPUT, MANIFEST, PARTIAL})


def read_folder(root: Path, leave_out: Iterable[Path], notify: Callable[[str], None]) -> Tree:
    """`root` is absolute and free of links."""
    # The home holds the token and the keys, and CI jobs like to keep it inside the checkout.
    walk = _Walk(
        root, {str(path.resolve()) for path in (*leave_out, home_folder(), cache_folder())}
    )
    pending = [(root, Ignores.above(root, notify))]
    while pending:
        pending += walk.visit(*pending.pop())
    hashes = FileHashes(root)
    files = {path: file_entry(hashes, path, status) for path, status in walk.files.items()}
    hashes.save()
    tree = Tree(walk.others | files)
    _check_links(tree, root)
    return tree


def file_entry(hashes: FileHashes, path: str, status: os.stat_result) -> Entry:
    digest = hashes.digest(path, status)
    return Entry("executable" if status.st_mode & stat.S_IXUSR else "file", digest, status.st_size)


class _Walk:
    def __init__(self, root: Path, leave_out: set[str]) -> None:
        self._root = root
        self._prefix = str(root).rstrip("/") + "/"
        self._leave_out = leave_out
        self._bytes = 0
        self.files: dict[str, os.stat_result] = {}
        self.others: dict[str, Entry] = {}

    def visit(self, folder: Path, rules: Ignores) -> list[tuple[Path, Ignores]]:
        """Takes in one folder, and returns those in it that are still to be visited."""
        with os.scandir(folder) as listing:
            items = {item.name: item for item in listing}
        if MANIFEST in items:
            manifest = Manifest.read(folder)
            if manifest.dedicated and folder != self._root:
                return []
            self._leave_out.update(str(folder / path) for path in manifest.files)
        if folder != self._root and not items.keys() - {".git"}:
            self.others[str(folder).removeprefix(self._prefix)] = Entry("folder")
        has_gitignore = ".gitignore" in items and items[".gitignore"].is_file()
        rules = rules.entering(folder, ".git" in items, has_gitignore)
        below = []
        for name, item in items.items():
            if name in _NEVER_SENT or item.path in self._leave_out:
                continue
            is_folder = item.is_dir(follow_symlinks=False)
            ignored = rules.match(item.path, is_folder)
            if ignored and not rules.tracked(item.path):
                continue
            path = item.path.removeprefix(self._prefix)
            if is_folder:
                below.append((Path(item.path), rules._replace(only_tracked=ignored)))
            elif item.is_symlink():
                self.others[path] = Entry("link", self._target(Path(item.path)))
            elif item.is_file():
                self.files[path] = item.stat()
                self._bytes += self.files[path].st_size
        self._check_size()
        return below

    def _target(self, link: Path) -> str:
        target = str(link.readlink())
        reached = Path(os.path.realpath(link))
        # A target inside the folder that is absolute, or goes through `..` above it, is made
        # relative, so that the link still works in the sandbox.
        spelt = os.path.normpath(link.parent.relative_to(self._root) / target)
        if spelt.split("/")[0] in ("", "..") and reached.is_relative_to(self._root):
            return os.path.relpath(reached, link.parent)
        return target

    def _check_size(self) -> None:
        # Checked on the way, so that a build started in the wrong folder hashes nothing.
        if len(self.files) + len(self.others) > MAX_FILES:
            code, excess = "too-many-files", f"{MAX_FILES:,} files"
        elif self._bytes > MAX_UNPACKED_BYTES:
            code, excess = "sources-too-large", f"{MAX_UNPACKED_BYTES // GIB} GiB"
        else:
            return
        raise TooLargeError(
            code,
            f"{self._root} contains more than the limit of {excess}.",
            "Name a smaller folder, or list what the build does not read in .gitignore.",
        )


def _check_links(tree: Tree, root: Path) -> None:
    for path, entry in tree.items():
        if entry.kind == "link" and tree.resolve(path) is None:
            raise RefusedError(
                "unsafe-link",
                f"{os.path.relpath(root / path)} is a link to {entry.content}, which loops or "
                f"leaves {root}; a build sees nothing outside that folder.",
                "Replace the link with a copy, list it in .gitignore, or build a folder that "
                "contains both.",
            )
