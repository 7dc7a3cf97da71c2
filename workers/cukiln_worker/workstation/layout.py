"""Lays out the files that the service has described. Their names are checked, like any upload's."""

import os
import shutil
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path

from cukiln.core.actions.remains import Left
from cukiln.core.sources.tree import Entry, Tree, check_path, parents_of
from cukiln.store.blobs import BlobStore
from cukiln_worker.jobs.removal import remove
from cukiln_worker.jobs.workspace import MOUNTS


def checked_tree(entries: Mapping[str, Entry]) -> Tree:
    """Without what lies below a link or a file, since it would be written through that."""
    tree = Tree(entries)
    for path in tree:
        check_path(path)
    leaves = {path for path, entry in tree.items() if entry.kind != "folder"}
    return tree.where(lambda path: leaves.isdisjoint(parents_of(path)))


def lay_over(
    root: Path, removed: Iterable[str], written: Mapping[str, Left], blobs: BlobStore
) -> None:
    """Takes the absolute paths of a sandbox whose workspace is at `root`."""
    for path in filter(_is_writable, removed):
        if _has_real_parents(root, path[1:]):
            remove(root / path[1:])
    laid = {path[1:]: written[path] for path in sorted(written) if _is_writable(path)}
    for path, left in laid.items():
        write_entry(root, path, left.entry, blobs)
    # Afterwards, since a new file moves its folder's time.
    for path, (entry, mode, modified_ns) in laid.items():
        if not _has_real_parents(root, path):
            continue
        if not (root / path).is_symlink():
            needed = stat.S_IRWXU if entry.kind == "folder" else stat.S_IRUSR
            (root / path).chmod(mode & 0o777 | needed)
        if modified_ns:
            os.utime(root / path, ns=(modified_ns, modified_ns), follow_symlinks=False)


def write_entry(root: Path, path: str, entry: Entry, blobs: BlobStore) -> None:
    """Whatever is in its way goes, so that nothing is written through a link."""
    folders = [*reversed(list(parents_of(path))), *([path] if entry.kind == "folder" else [])]
    for folder in folders:
        if not _is_real_folder(root / folder):
            remove(root / folder)
            (root / folder).mkdir()
    if entry.kind == "folder":
        return
    remove(root / path)
    if entry.kind == "link":
        os.symlink(entry.content, root / path)  # noqa: PTH211, as a Path would tidy the target
    else:
        shutil.copyfile(blobs.path(entry.content), root / path)


def _is_writable(path: str) -> bool:
    check_path(path.removeprefix("/"))
    top, _, below = path[1:].partition("/")
    return path.startswith("/") and top in MOUNTS and bool(below)


def _has_real_parents(root: Path, path: str) -> bool:
    return all(_is_real_folder(root / parent) for parent in parents_of(path))


def _is_real_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
