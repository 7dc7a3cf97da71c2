"""Finds a build's files on this machine: in the user's folder, or else in a folder of copies.

The copies are what the build generated, and whole folders that the user lacks, such as a fetched
dependency. Beside them lie links to the user's files, so `#include "../src/a.h"` works in both.
"""

import posixpath
from collections.abc import Iterable, Mapping
from pathlib import Path

from cukiln.core.sources.tree import Entry, Tree, parents_of
from cukiln.store.blobs import BlobStore
from cukiln_worker.jobs.removal import remove
from cukiln_worker.workstation.layout import checked_tree, write_entry


class EditorFiles:
    def __init__(
        self,
        sent: Mapping[str, Entry],
        generated: Mapping[str, Entry],
        own: Path | None,
        copies: Path,
    ) -> None:
        """`own` is the user's folder, if it has the sources."""
        sent = Tree(sent)
        self.tree = checked_tree(sent.overlaid(generated))
        self._own, self._copies = own, copies
        filled = {f for f in ("", *sent.folders) if own and _has_files(own / f)}
        self._copied = self.tree.where(
            lambda path: path in generated or posixpath.dirname(path) not in filled
        )
        self._replacing = {p for path in generated.keys() & sent for p in (*parents_of(path), "")}
        self._own_folders = self.tree.where(lambda path: path not in self._copied).folders
        self._own_folders |= {""} if own else set()

    def lay_out(self, blobs: BlobStore, more_folders: Iterable[str]) -> None:
        """`more_folders` are to be real folders among the copies, so that `..` stays there."""
        blobs.prefetch(self._copied.blobs)
        remove(self._copies)
        self._copies.mkdir(parents=True)
        folders = {"", *self._copied.folders}
        for folder in (each for each in more_folders if each in self.tree.folders):
            folders.update((folder, *parents_of(folder)))
        for folder in sorted(folders - {""}):
            write_entry(self._copies, folder, Entry("folder"), blobs)
        for path, entry in self._copied.items():
            write_entry(self._copies, path, entry, blobs)
            if entry.is_file:
                # An edit here would be lost.
                (self._copies / path).chmod(0o444)
        for path in {*self.tree, *self.tree.folders} - folders - self._copied.keys():
            if self._own and posixpath.dirname(path) in folders:
                (self._copies / path).symlink_to(self._own / path)

    def file(self, path: str) -> Path:
        return self._copies / path if path in self._copied or not self._own else self._own / path

    def folders(self, path: str) -> list[Path]:
        """Where the files below it are. The user's come first, unless the build replaced one."""
        found = [self._own / path] if self._own and path in self._own_folders else []
        if path in self._copied.folders or (not path and self._copied):
            found.insert(0 if path in self._replacing else len(found), self._copies / path)
        return found

    def copy_of(self, folder: str) -> Path:
        return self._copies / folder

    def mixed_folders(self) -> list[Path]:
        """Those of the copies' folders whose files belong beside files of the user."""
        holding = {posixpath.dirname(path) for path in self._copied}
        return [self._copies / folder for folder in sorted(holding & self._own_folders)]

    @property
    def has_copies(self) -> bool:
        return bool(self._copied)


def _has_files(folder: Path) -> bool:
    """An empty one may be a submodule that was never fetched."""
    return folder.is_dir() and any(folder.iterdir())
