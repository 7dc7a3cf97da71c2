"""What a compile saw of a tree: each path that it looked at, whether it was there or not."""

import json
from collections.abc import Callable, Iterable
from typing import Protocol

from pydantic import BaseModel, ConfigDict

from cukiln.core.digest import key_of
from cukiln.core.sandbox import SOURCES
from cukiln.core.sources.tree import Entry, Tree, follow_links

ABSENT, FOLDER, OUTSIDE = "", "folder", "outside"
_ROOT = SOURCES.strip("/")


class Reads(BaseModel):
    model_config = ConfigDict(frozen=True)

    own: dict[str, str]
    """What was seen at the paths that are named after the source."""
    common: str
    """The digest of a JSON map of the rest, which most of a project's compiles have in common."""
    shape: str | None = None
    """`shape_of` the whole tree, where it is unknown which paths were only probed or listed."""
    sizes: str | None = None
    """`sizes_of` the whole tree, where the size of any file may have been used."""

    @property
    def key(self) -> str:
        return key_of(self.model_dump(exclude_none=True))


def observed_by(get_blob: Callable[[str], bytes], reads: Reads) -> dict[str, str]:
    common: dict[str, str] = json.loads(get_blob(reads.common))
    return common | reads.own


class Files(Protocol):
    """A stored tree, or the folder of a running build."""

    @property
    def has_links(self) -> bool: ...

    def get(self, path: str, /) -> Entry | None: ...

    def has_folder(self, path: str, /) -> bool: ...

    def follow(self, path: str, /) -> str | None: ...


def shape_of(tree: Tree) -> str:
    """A key for the tree's paths, kinds and link targets, and for which files are empty."""
    return key_of(
        [(p, e.kind, e.size > 0 if e.is_file else e.content) for p, e in sorted(tree.items())]
    )


def sizes_of(tree: Tree) -> str:
    return key_of([entry.size for _, entry in sorted(tree.items())])


def observe(tree: Files, path: str) -> str:
    """What a program would find at a normal relative path. Links count, as they reach line info."""
    resolved = tree.follow(path) if tree.has_links else path
    if resolved is None:
        return OUTSIDE
    if resolved.startswith("/"):
        # Bazel reaches the toolkit by such links. Only the toolchain decides what is there.
        return OUTSIDE if _ROOT in resolved.split("/") else f"@{resolved}"
    entry = tree.get(resolved)
    is_folder = not resolved or tree.has_folder(resolved)
    found = FOLDER if is_folder else entry.content if entry else ABSENT
    return found if resolved == path else f"{found}@{resolved}"


def observe_all(tree: Files, paths: Iterable[str]) -> dict[str, str] | None:
    """Takes absolute paths of the sandbox. None if one of them cannot be followed."""
    if (relevant := deciding_paths(tree, paths)) is None:
        return None
    observed = {path: observe(tree, path) for path in sorted(relevant)}
    return None if OUTSIDE in observed.values() else observed


def deciding_paths(tree: Files, paths: Iterable[str]) -> set[str] | None:
    """The tree's paths that decide what is at these of the sandbox, if all can be followed."""
    relevant = set[str]()
    for path in paths:
        found = _in_tree(tree, path)
        if found is None:
            return None
        relevant.update(found)
    return relevant


def reached(path: str, observed: str) -> str:
    """Where an observed path led: a path of the tree, or an absolute one outside it."""
    return observed.partition("@")[2] if "@" in observed else path


def part_seen(tree: Tree, paths: Iterable[str]) -> Tree:
    """The smallest part of a tree in which these paths are observed the same as in the whole."""
    seen: dict[str, Entry] = {}

    def note(path: str) -> Entry | None:
        if entry := tree.get(path) or (Entry("folder") if tree.has_folder(path) else None):
            seen[path] = entry
        return entry

    for path in paths:
        follow_links(path, note)
    return Tree(seen)


def _in_tree(tree: Files, path: str) -> list[str] | None:
    """The tree's paths that decide what is at `path`: `a/../b` needs the folder `a` too."""
    if not path.startswith("/"):
        return None
    deciding, place, is_certain = [], list[str](), True
    for name in path.split("/"):
        if name == ".." and place[:1] == [_ROOT]:
            deciding.append("/".join(place[1:]))
            resolved = tree.follow(deciding[-1])
            if resolved is None:
                return None
            inside = [] if resolved.startswith("/") else [_ROOT]
            place = [*inside, *filter(None, resolved.split("/"))][:-1]
            is_certain = is_certain and bool(inside)
        elif name == "..":
            # Outside the tree, what came before may have been a link.
            place, is_certain = place[:-1], is_certain and not place
        elif name not in ("", "."):
            place.append(name)
    if not is_certain and _ROOT in path.rpartition("/../")[2].split("/"):
        return None
    return [*deciding, "/".join(place[1:])] if place[:1] == [_ROOT] else deciding
