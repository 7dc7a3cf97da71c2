"""A tree: a sorted map from relative path to file, link or empty folder. Its digest names it."""

import json
import posixpath
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Literal, NamedTuple

from cukiln.core.digest import canonical_json, digest_of, is_digest
from cukiln.core.limits import GIB, MAX_FILES, MAX_UNPACKED_BYTES
from cukiln.core.problems import RefusedError, TooLargeError

FORMAT = 1
MAX_LINK_HOPS = 40
MAX_NAME_BYTES = 255
MAX_PATH_BYTES = 2048


class Entry(NamedTuple):
    kind: Literal["file", "executable", "link", "folder"]
    content: str = ""
    """A file's digest or a link's target. Only empty folders have an entry."""
    size: int = 0

    @property
    def is_file(self) -> bool:
        return self.kind in ("file", "executable")


class Tree(Mapping[str, Entry]):
    def __init__(self, entries: Mapping[str, Entry] | None = None) -> None:
        self._entries = dict(sorted((entries or {}).items()))

    def __getitem__(self, path: str) -> Entry:
        return self._entries[path]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def encode(self) -> bytes:
        return canonical_json({"format": FORMAT, "entries": self._entries})

    @classmethod
    def decode(cls, encoded: bytes) -> "Tree":
        """Reads what `encode` wrote. Call `check` on a tree from outside."""
        try:
            document = json.loads(encoded)
            if document["format"] != FORMAT:
                raise ValueError(f"format {document['format']!r} is not {FORMAT}")
            return cls({path: Entry(*entry) for path, entry in document["entries"].items()})
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise RefusedError(
                "bad-tree", f"This is not a source tree: {error}.", "Upload the sources again."
            ) from error

    @cached_property
    def digest(self) -> str:
        return digest_of(self.encode())

    @cached_property
    def blobs(self) -> frozenset[str]:
        return frozenset(entry.content for entry in self._entries.values() if entry.is_file)

    @cached_property
    def folders(self) -> frozenset[str]:
        found = {path for path, entry in self._entries.items() if entry.kind == "folder"}
        for path in self._entries:
            while (path := path.rpartition("/")[0]) and path not in found:
                found.add(path)
        return frozenset(found)

    @cached_property
    def has_links(self) -> bool:
        return any(entry.kind == "link" for entry in self._entries.values())

    def get(self, path: str, default: None = None) -> Entry | None:  # type: ignore[override]
        # Mapping's own raises and catches for each miss, and the compile cache asks for many.
        return self._entries.get(path)

    def has_folder(self, path: str) -> bool:
        return path in self.folders

    def where(self, wanted: Callable[[str], bool]) -> "Tree":
        return Tree({path: entry for path, entry in self._entries.items() if wanted(path)})

    def overlaid(self, top: Mapping[str, Entry]) -> "Tree":
        """This tree with `top` over it; whatever is in the way of `top` goes."""
        upper = Tree(top)
        if not upper:
            return self
        leaves = {path for path, entry in upper.items() if entry.kind != "folder"}
        kept = {
            path: entry
            for path, entry in self._entries.items()
            if path not in upper.folders and leaves.isdisjoint(parents_of(path))
        }
        return Tree(kept | upper._entries)

    def resolve(self, path: str) -> str | None:
        """The path with `..` and links followed, or None if it loops or leaves the tree."""
        reached = self.follow(path)
        return None if reached is None or reached.startswith("/") else reached

    def follow(self, path: str) -> str | None:
        """As `resolve`, but where a link's target is absolute, the path goes on from there."""
        return follow_links(path, self.get)

    def file_at(self, path: str) -> Entry | None:
        entry = self.get(path)
        if entry is None or entry.kind == "link":
            entry = self.get(self.resolve(path) or "")
        return entry if entry and entry.is_file else None

    def check(self) -> None:
        """Refuses a tree that is malformed, too large, or reaches outside its root."""
        if len(self) > MAX_FILES:
            raise TooLargeError(
                "too-many-files",
                f"The sources contain {len(self):,} files; the limit is {MAX_FILES:,}.",
                "Leave out what the build does not read, for example with .gitignore.",
            )
        for path, entry in self._entries.items():
            check_path(path)
            if not _well_formed(entry) or (entry.kind != "folder" and path in self.folders):
                raise RefusedError(
                    "bad-tree",
                    f"{path!r} is malformed, or is both a folder and a file or link.",
                    "Pack the sources again.",
                )
        for path, entry in self._entries.items():
            if entry.kind == "link" and self.resolve(path) is None:
                raise RefusedError(
                    "unsafe-link",
                    f"The link {path!r} to {entry.content!r} forms a loop or points outside the "
                    "sources.",
                    "Replace it with a copy of its target, or leave it out.",
                )
        if sum(entry.size for entry in self._entries.values()) > MAX_UNPACKED_BYTES:
            raise TooLargeError(
                "sources-too-large",
                f"The sources are larger than the limit of {MAX_UNPACKED_BYTES // GIB} GiB.",
                "Leave out what the build does not read, for example with .gitignore.",
            )


def follow_links(path: str, entry_at: Callable[[str], Entry | None]) -> str | None:
    pending, reached, hops = path.split("/")[::-1], list[str](), 0
    while pending:
        name = pending.pop()
        if name == "..":
            if not reached:
                return None
            reached.pop()
        elif name not in ("", "."):
            entry = entry_at("/".join([*reached, name]))
            if entry is None or entry.kind != "link":
                reached.append(name)
                continue
            hops += 1
            if hops > MAX_LINK_HOPS:
                return None
            if entry.content.startswith("/"):
                return "/".join([entry.content, *reversed(pending)])
            pending += entry.content.split("/")[::-1]
    return "/".join(reached)


def parents_of(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def check_path(path: str) -> None:
    """Refuses anything but a normal relative path in valid UTF-8."""
    if not _is_storable(path) or any(len(n.encode()) > MAX_NAME_BYTES for n in path.split("/")):
        raise RefusedError(
            "bad-path",
            f"The name {path[:300]!a} is empty, too long, contains a NUL or is not UTF-8.",
            "Rename the file.",
        )
    if path != posixpath.normpath(path) or path.split("/")[0] in ("", ".", ".."):
        raise RefusedError(
            "unsafe-path",
            f"The path {path!r} is not a plain path inside the sources.",
            "Use relative paths without `..`.",
        )


def _is_storable(text: str) -> bool:
    try:
        return "\0" not in text and 0 < len(text.encode()) <= MAX_PATH_BYTES
    except UnicodeEncodeError:
        return False


def _well_formed(entry: Entry) -> bool:
    if not isinstance(entry.content, str) or type(entry.size) is not int or entry.size < 0:
        return False
    if entry.is_file:
        return is_digest(entry.content)
    return _is_storable(entry.content) if entry.kind == "link" else entry.kind == "folder"
