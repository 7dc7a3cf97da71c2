"""Finds equal headers that `#pragma once` must not take for one.

gcc skips a header that has the bytes and the mtime of one that it has seen under `#pragma once`.
That is harmless for a library that is vendored twice. It loses code where the two include
different files from beside themselves.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import NamedTuple, TypeVar

from cukiln.core.limits import MIB
from cukiln.core.sources.tree import Entry, Tree

MOST_PARTED = 256
"""Bounded because every action lists them. A compile that reads further twins gets a warning."""
LARGEST_HEADER = 16 * MIB
_DEEPEST_INCLUDE = 200
_HEADER_NAME = re.compile(r"(\.(cu|[chit]\w{0,3}|[ch]\+\+|def)|(^|/)[^./]+)$", re.IGNORECASE)
_ONCE = re.compile(rb'#[ \t]*pragma[ \t]+once\b|_Pragma\s*\(\s*"once"')
_QUOTED = re.compile(rb'(?:#[ \t]*include|__has_include[ \t]*\()[ \t]*"([^"/\r\n\0][^"\r\n\0]*)"')
_COMPUTED = re.compile(rb"#[ \t]*include[ \t]+\w")
_Key = TypeVar("_Key")


class Directives(NamedTuple):
    is_once: bool = False
    quoted: tuple[str, ...] = ()
    """The names that gcc looks for beside the file first. Conditions are not evaluated."""
    has_computed: bool = False
    """It has an `#include MACRO`."""


def directives_in(content: bytes) -> Directives:
    names = (name.decode(errors="replace") for name in _QUOTED.findall(content))
    return Directives(
        bool(_ONCE.search(content)), tuple(dict.fromkeys(names)), bool(_COMPUTED.search(content))
    )


Scan = Callable[[str], Directives]
"""Gives the directives of the blob with a digest."""


class _Header(NamedTuple):
    folder: str
    entry: Entry


class Twins:
    """The equal `#pragma once` headers among some paths of a tree. The paths hold no links."""

    def __init__(self, tree: Tree, paths: Iterable[str], scan: Scan) -> None:
        self._tree, self._scan = tree, scan
        equal = defaultdict[str, list[str]](list)
        for path in paths:
            if (entry := tree.get(path)) and entry.is_file:
                equal[entry.content].append(path)
        self._groups = sorted(
            sorted(group)
            for group in equal.values()
            if len(group) > 1 and self._directives(tree[group[0]]).is_once
        )
        self.looked_at: set[str] = set()
        """The other paths that decide the answers, as they are spelt, there or not."""
        self._includes: dict[_Header, list[_Header | None]] = {}
        pending = [self._header(path) for group in self._groups for path in group]
        while pending:
            if (header := pending.pop()) not in self._includes:
                names = self._directives(header.entry).quoted
                self._includes[header] = [self._beside(header, name) for name in names]
                pending += filter(None, self._includes[header])

    def unlike(self, *, or_unknown: bool = False) -> list[dict[str, int]]:
        """Each group whose members differ in what they include, with equal numbers for like ones.

        With `or_unknown`, an `#include MACRO` counts as different in each folder.
        """
        kinds = self._kinds(or_unknown)
        groups = (_numbered({p: kinds[self._header(p)] for p in group}) for group in self._groups)
        return [group for group in groups if any(group.values())]

    def _kinds(self, or_unknown: bool) -> dict[_Header, int]:
        """Splits equal headers by what they include, one level deeper in each round."""

        def own(header: _Header) -> Hashable:
            is_unknown = or_unknown and self._directives(header.entry).has_computed
            return header.entry.content, header.folder if is_unknown else None

        kinds = _numbered({header: own(header) for header in self._includes})
        for _ in range(_DEEPEST_INCLUDE):
            finer = _numbered(
                {
                    header: (kinds[header], *(each and kinds[each] for each in included))
                    for header, included in self._includes.items()
                }
            )
            if finer == kinds:
                break
            kinds = finer
        return kinds

    def _header(self, path: str) -> _Header:
        return _Header(posixpath.dirname(path), self._tree[path])

    def _beside(self, includer: _Header, name: str) -> _Header | None:
        self.looked_at.add(path := posixpath.join(includer.folder, name))
        entry, folder = self._tree.file_at(path), self._tree.resolve(posixpath.dirname(path))
        return _Header(folder, entry) if entry and folder is not None else None

    def _directives(self, entry: Entry) -> Directives:
        return self._scan(entry.content) if entry.size <= LARGEST_HEADER else Directives()


def parting(tree: Tree, scan: Scan) -> dict[str, int]:
    """The seconds to add to some headers' mtimes, so that unlike twins have different ones."""
    parted: dict[str, int] = {}
    for group in Twins(tree, filter(_HEADER_NAME.search, tree), scan).unlike():
        later = {path: seconds for path, seconds in group.items() if seconds}
        if len(parted) + len(later) <= MOST_PARTED:
            parted |= later
    return parted


def _numbered(values: Mapping[_Key, Hashable]) -> dict[_Key, int]:
    """Equal values get equal numbers, from 0 up in the order of their first keys."""
    numbers: dict[Hashable, int] = {}
    return {key: numbers.setdefault(value, len(numbers)) for key, value in values.items()}
