"""How a large tree is stored: as a Merkle tree of pages, so that a change writes only its own path.

The sorted paths are cut into pages of about 24 entries. Index pages list those by their last
paths, and so on up to one root. Pages follow the sort order and not the folders, so 50,000 files
in one folder split as well as any others. Where a page ends depends only on the hash of the path
there, so trees that are nearly equal share nearly all their pages, however each was made.

Uploaded and planned trees are named by the digest of their flat encoding, which clients and cache
keys know. A small pointer, stored as `DIGEST.tree`, leads from that name to the root page. A
driver's snapshot is named by its root page, since a flat digest would cost the whole tree.
"""

import hashlib
import json
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from cukiln.core.digest import canonical_json, digest_of, key_of
from cukiln.core.sources.tree import Entry, Tree

SMALL_TREE = 256
"""A tree of up to this many entries is one blob."""
POINTER = ".tree"
PAGE, SNAPSHOT = b'{"page":[', b'{"snapshot":['
"""How a page begins, and a snapshot's root page. The page's level follows."""
_PAGE_ENTRIES, _PAGE_CHILDREN = 24, 12
_REMEMBERED_PATHS = 4096

Changes = Mapping[str, Entry | None]
"""None removes a path."""


class Page(NamedTuple):
    level: int
    paths: list[str]
    rows: list[Any]
    """Entries at level 0. Above it, each child's digest and whether it holds a link."""

    @classmethod
    def decode(cls, encoded: bytes) -> "Page":
        ((level, rows),) = json.loads(encoded).values()
        return cls(level, list(rows), [row if level else Entry(*row) for row in rows.values()])

    def encode(self, beginning: bytes) -> bytes:
        rows = canonical_json(dict(zip(self.paths, self.rows, strict=True)))
        return b"%s%d,%s]}" % (beginning, self.level, rows)

    @property
    def has_links(self) -> bool:
        return any(row[1] if self.level else row.kind == "link" for row in self.rows)


class PagedTree(Tree):
    """Reads the pages that a look-up passes, and all of them only when it is iterated."""

    def __init__(
        self,
        digest: str,
        root: str,
        load: Callable[[str], Page],
        prefetch: Callable[[Iterable[str]], None],
    ) -> None:
        self.digest, self.root, self.load, self._prefetch = digest, root, load, prefetch
        self.is_snapshot = digest == root
        # Most of a project's compiles look for the same headers in the same folders.
        self._first_from = lru_cache(_REMEMBERED_PATHS)(self._find_first_from)

    @cached_property
    def pages(self) -> list[str]:
        """Their digests, level by level and in order of paths."""
        found, level = [self.root], [self.root]
        while level := [row[0] for p in map(self.load, level) if p.level for row in p.rows]:
            self._prefetch(level)
            found += level
        return found

    @cached_property
    def _entries(self) -> dict[str, Entry]:  # type: ignore[override]
        return self._entries_in(self.pages)

    @cached_property
    def has_links(self) -> bool:
        return self.load(self.root).has_links

    def get(self, path: str, default: None = None) -> Entry | None:  # type: ignore[override]
        if "_entries" in vars(self):
            return self._entries.get(path)
        found, entry = self._first_from(path)
        return entry if found == path else None

    def has_folder(self, path: str) -> bool:
        entry = self.get(path)
        return (
            entry.kind == "folder"
            if entry
            else self._first_from(f"{path}/")[0].startswith(f"{path}/")
        )

    def unshared(self, other: "PagedTree") -> tuple[Tree, Tree]:
        """Each tree without the pages that both have."""

        def below(digests: set[str], level: int) -> set[str]:
            # The lower of the two roots waits until the other side has come down to it.
            waiting = {digest for digest in digests if self.load(digest).level < level}
            return waiting | {row[0] for d in digests - waiting for row in self.load(d).rows}

        ours, theirs = {self.root}, {other.root}
        for level in range(max(self.load(root).level for root in ours | theirs), 0, -1):
            ours, theirs = below(ours - theirs, level), below(theirs - ours, level)
        return Tree(self._entries_in(ours - theirs)), Tree(self._entries_in(theirs - ours))

    def _entries_in(self, digests: Collection[str]) -> dict[str, Entry]:
        leaves = (page for page in map(self.load, digests) if not page.level)
        return {path: e for page in leaves for path, e in zip(page.paths, page.rows, strict=True)}

    def _find_first_from(self, path: str) -> tuple[str, Entry | None]:
        page = self.load(self.root)
        while (index := bisect_left(page.paths, path)) < len(page.paths):
            if not page.level:
                return page.paths[index], page.rows[index]
            page = self.load(page.rows[index][0])
        return "", None


def stored_form(tree: Tree) -> dict[str, bytes]:
    """The blobs, by name, that hold a tree under its flat digest."""
    if len(tree) <= SMALL_TREE:
        return {tree.digest: tree.encode()}
    blobs, root = _Writer(Tree()).write(tree, PAGE)
    return blobs | {tree.digest + POINTER: pointer(tree.digest + POINTER, root)}


def snapshot_of(base: Tree, changes: Changes) -> tuple[dict[str, bytes], str]:
    """The blobs that a stored tree lacks to hold these changes, and the snapshot's digest."""
    return _Writer(base).write(changes, SNAPSHOT)


def pointer(name: str, root: str) -> bytes:
    """It is not named by its hash, so it has a checksum that ties it to its name."""
    return f'{{"root":"{root}","check":"{key_of(name, root)}"}}'.encode()


def root_in(content: bytes) -> str:
    return content.removeprefix(b'{"root":"')[:64].decode("latin-1")


class _Writer:
    """Takes a tree from left to right, and reuses whole each page that no change touches."""

    def __init__(self, base: Tree) -> None:
        self._base = base
        self._written: dict[str, bytes] = {}
        self._unfinished = defaultdict[int, dict[str, Any]](dict)
        """For each level, the rows of the page that is being filled."""

    def write(self, changes: Changes, beginning: bytes) -> tuple[dict[str, bytes], str]:
        base = self._base
        root = self._load(base.root) if isinstance(base, PagedTree) else _page(0, base)
        if not root.level and len(whole := _changed(root, changes)) <= SMALL_TREE:
            root = _page(0, whole)
        else:
            self._copy(root, sorted(changes), changes)
            root = self._root()
        encoded = root.encode(beginning)
        return self._written | {digest_of(encoded): encoded}, digest_of(encoded)

    def _copy(self, page: Page, paths: list[str], changes: Changes) -> None:
        if not page.level:
            for path, entry in _changed(page, {path: changes[path] for path in paths}).items():
                self._add(0, path, entry)
            return
        start = 0
        for last, row in zip(page.paths, page.rows, strict=True):
            end = len(paths) if last == page.paths[-1] else bisect_right(paths, last)
            # A page whose last path was removed is unfinished, and runs on into this one.
            if start < end or any(self._unfinished[level] for level in range(page.level)):
                self._copy(self._load(row[0]), paths[start:end], changes)
            else:
                self._add(page.level, last, row)
            start = end

    def _add(self, level: int, path: str, row: object) -> None:
        self._unfinished[level][path] = row
        number = int.from_bytes(hashlib.sha256(path.encode(errors="replace")).digest()[:8])
        if number % (_PAGE_ENTRIES * _PAGE_CHILDREN**level) == 0:
            self._finish(level)

    def _finish(self, level: int) -> None:
        page = _page(level, self._unfinished.pop(level))
        encoded = page.encode(PAGE)
        self._written[digest := digest_of(encoded)] = encoded
        self._add(level + 1, page.paths[-1], (digest, page.has_links))

    def _root(self) -> Page:
        level = 0
        while any(rows for above, rows in self._unfinished.items() if above > level):
            if self._unfinished[level]:
                self._finish(level)
            level += 1
        root = _page(level, self._unfinished[level])
        while root.level and len(root.rows) == 1:
            root = self._load(root.rows[0][0])
        return root

    def _load(self, digest: str) -> Page:
        if isinstance(self._base, PagedTree) and digest not in self._written:
            return self._base.load(digest)
        return Page.decode(self._written[digest])


def _page(level: int, rows: Mapping[str, Any]) -> Page:
    return Page(level, list(rows), list(rows.values()))


def _changed(leaf: Page, changes: Changes) -> dict[str, Entry]:
    entries = dict(zip(leaf.paths, leaf.rows, strict=True)) | dict(changes)
    return {path: entry for path, entry in sorted(entries.items()) if entry}
