"""Reads one source file, and the local headers that it includes, into a tree.

Each include is followed as the kernel follows it, so `..` after a linked folder leaves the link's
target. The tree gets the links that make every include lead to the same file there.
"""

import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cukiln.client.hashes import FileHashes
from cukiln.client.sources.folder import file_entry
from cukiln.core.sources.tree import Entry, Tree

HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl")
LINKED = ".cukiln-linked"
"""Holds the folders outside the root that links lead to. Were the root raised to hold them,
the artifacts' paths would depend on where those happen to be."""
_NAMED = re.compile(rb'(?:#\s*include|__has_include\s*\()\s*(["<])([^">\r\n\0]+)[">]')
_COMPUTED = re.compile(rb"^[ \t]*#[ \t]*include[ \t]+\w", re.MULTILINE)


class SingleFile(NamedTuple):
    root: Path
    """The file's folder, or one above it if an include climbs there."""
    tree: Tree
    origins: dict[str, Path]
    """Where each file of the tree is on this machine."""


def read_single_file(file: Path) -> SingleFile:
    """The folder of `file` is absolute and free of links."""
    walk = _Walk(file)
    layout = _Layout(file.parent, walk)
    entries = {layout.path_of(folder): Entry("folder") for folder in layout.folders}
    for (folder, name), reached in walk.moves.items():
        path, target = posixpath.join(layout.path_of(folder), name), layout.path_of(reached)
        if name != ".." and path != target:
            entries[path] = _link(path, target)
    hashes, origins, copies = FileHashes(layout.root), {}, dict[tuple[int, int], str]()
    for found in walk.files:
        path, status = posixpath.join(layout.path_of(found.parent), found.name), found.stat()
        # One file under several names stays one file, which matters to `#pragma once`.
        if (copy := copies.setdefault((status.st_dev, status.st_ino), path)) == path:
            entries[path], origins[path] = file_entry(hashes, str(found), status), found
        else:
            entries[path] = _link(path, copy)
    filled = {"", *Tree({path: Entry("file") for path in entries}).folders}
    tree = Tree({path: entry for path, entry in entries.items() if path not in filled})
    return SingleFile(layout.root, tree, origins)


class _Walk:
    def __init__(self, source: Path) -> None:
        self.moves: dict[tuple[Path, str], Path] = {}
        """The real folder to which a name leads from another."""
        self.climbed: set[Path] = set()
        """Where `..` led on the way to names that are not there."""
        self.files = [source]
        """Each in its real folder. A link to a file is not followed, as gcc looks beside it."""
        known = {source}
        for includer in self.files:
            for folder, name in _places(includer, source.parent):
                if not _is_file(folder, name):
                    self.climbed.update(_climbed(folder, name))
                elif (header := self._follow(folder, name)) not in known:
                    known.add(header)
                    self.files.append(header)

    def _follow(self, folder: Path, name: str) -> Path:
        *parts, last = name.split("/")
        for part in parts:
            if part not in ("", "."):
                folder = self.moves.setdefault((folder, part), (folder / part).resolve())
        return folder / last


class _Layout:
    """Gives each real folder its path in the tree."""

    def __init__(self, home: Path, walk: _Walk) -> None:
        self.root = home
        while walk.moves.get((self.root, ".."), self.root) != self.root:
            self.root = self.root.parent
        self.folders = set(walk.moves.values())
        # Or `..` would lead from LINKED to the root, where such a name might be found after all.
        outside = [f for f in self.folders | walk.climbed if not f.is_relative_to(self.root)]
        self._above_outside = Path(os.path.commonpath(outside or [home]))

    def path_of(self, folder: Path) -> str:
        if folder.is_relative_to(self.root):
            return "/".join(folder.relative_to(self.root).parts)
        return "/".join([LINKED, *folder.relative_to(self._above_outside).parts])


def _places(includer: Path, top: Path) -> Iterator[tuple[Path, str]]:
    """Each included name, with each folder in which it is looked for.

    Conditions are not evaluated: a header too many does no harm.
    """
    text = includer.read_bytes()
    for mark, spelt in _NAMED.findall(text):
        if not (name := os.fsdecode(spelt)).startswith("/"):
            yield includer.parent, name
            # Only a quoted name is looked for beside its includer first.
            if mark == b"<" or not _is_file(includer.parent, name):
                yield top, name
    if _COMPUTED.search(text):
        # Only the preprocessor knows what `#include MACRO` names.
        beside = sorted(includer.parent.iterdir())
        yield from ((path.parent, path.name) for path in beside if path.suffix in HEADER_SUFFIXES)


def _climbed(folder: Path, name: str) -> Iterator[Path]:
    for spelt in (folder / name).parents:
        if spelt.name == ".." and os.path.isdir(spelt):  # noqa: PTH112
            yield spelt.resolve()


def _is_file(folder: Path, name: str) -> bool:
    # Path.is_file raises for a name that is too long, which a comment may well hold.
    return os.path.isfile(f"{folder}/{name}")  # noqa: PTH113


def _link(path: str, target: str) -> Entry:
    return Entry("link", posixpath.relpath(f"/{target}", posixpath.dirname(f"/{path}")))
