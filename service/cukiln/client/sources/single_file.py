"""Reads one source file, and the local headers that it includes, into a tree."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from cukiln.client.hashes import FileHashes
from cukiln.client.sources.folder import file_entry
from cukiln.core.sources.tree import Tree

HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl")
_NAMED = re.compile(rb'(?:#\s*include|__has_include\s*\()\s*["<]([^">\r\n\0]+)[">]')
_COMPUTED = re.compile(rb"^[ \t]*#[ \t]*include[ \t]+\w", re.MULTILINE)


def read_single_file(file: Path) -> tuple[Path, Tree]:
    """The tree and its root: the file's folder, or one above it if an include reaches there."""
    found, pending = {file}, [file]
    folders = {file.parent}
    while pending:
        for spelt in _includes(pending.pop(), file.parent):
            header = Path(os.path.normpath(spelt))
            # `../k/a.h` needs the folder above `k` in the tree, though no file lies there.
            folders.update(Path(os.path.normpath(p)) for p in spelt.parents if p.name == "..")
            if header not in found:
                found.add(header)
                pending.append(header)
    root = Path(os.path.commonpath(folders))
    hashes = FileHashes(root)
    paths = {str(path.relative_to(root)): path.stat() for path in found}
    return root, Tree({path: file_entry(hashes, path, status) for path, status in paths.items()})


def _includes(includer: Path, top: Path) -> Iterator[Path]:
    """Conditions are not evaluated: a header too many does no harm."""
    text = includer.read_bytes()
    for name in map(os.fsdecode, _NAMED.findall(text)):
        if not name.startswith("/"):
            places = (includer.parent / name, top / name)
            yield from [place for place in places if _is_file(place)][:1]
    if _COMPUTED.search(text):
        # Only the preprocessor knows what `#include MACRO` names.
        beside = includer.parent.iterdir()
        yield from (path for path in beside if path.suffix in HEADER_SUFFIXES and _is_file(path))


def _is_file(path: Path) -> bool:
    # Path.is_file raises for a name that is too long, which a comment may well hold.
    return os.path.isfile(os.path.normpath(path))  # noqa: PTH113
