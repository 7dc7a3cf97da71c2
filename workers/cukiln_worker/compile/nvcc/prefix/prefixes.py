"""The prefixes that a worker remembers."""

import threading
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, field

from cukiln.core.actions.reads import observe
from cukiln.core.limits import MIB
from cukiln.core.sources.tree import Tree
from cukiln_worker.compile.nvcc.prefix.macros import Macros

_MOST_BYTES, _MOST_TREES = 96 * MIB, 1024
_MOST_VERSIONS = 2
"""Of one prefix, for trees whose headers differ."""


@dataclass
class Prefix:
    """From the first source that had it, which was preprocessed as usual."""

    pieces: list[bytes]
    """Its text up to the seam, around its name."""
    line: int
    name: bytes
    source: bytes
    after_seam: bytes
    looked_at: frozenset[str]
    observed: Mapping[str, str]
    variables: frozenset[str]
    included: list[str]
    macros: Macros | None = None
    """Listing them costs a whole run of gcc, so that waits until the prefix is wanted again."""
    _is_claimed: bool = False
    _first_wanted_by: str = ""
    _holds_in: set[str] = field(default_factory=set)
    """The digests of some trees in which those paths are as they were observed."""

    @property
    def size(self) -> int:
        macros = self.macros.header if self.macros else b""
        return sum(map(len, (*self.pieces, self.source, self.after_seam, macros)))

    def holds_in(self, tree: Tree) -> bool:
        if tree.digest in self._holds_in:
            return True
        if any(observe(tree, path) != seen for path, seen in self.observed.items()):
            return False
        if len(self._holds_in) < _MOST_TREES:
            self._holds_in.add(tree.digest)
        return True

    def claim_listing(self, build: str, *, may_serve_more: bool) -> bool:
        """Whether this job is to list the macros, which only pays if others come after it.

        That is likely in a build with much left to do, and once two builds have wanted the prefix.
        Two jobs that both get True only do the work twice.
        """
        self._first_wanted_by = self._first_wanted_by or build
        if self._first_wanted_by == build and not may_serve_more:
            return False
        was_claimed, self._is_claimed = self._is_claimed, True
        return not was_claimed


class Prefixes:
    """No job waits for another's prefix: with free cores, running gcc is as quick."""

    def __init__(self) -> None:
        self._by_key = OrderedDict[str, list[Prefix]]()
        self._lock = threading.Lock()

    def find(self, key: str, tree: Tree) -> Prefix | None:
        with self._lock:
            if versions := self._by_key.get(key, []):
                self._by_key.move_to_end(key)
        return next((each for each in versions if each.holds_in(tree)), None)

    def add(self, key: str, prefix: Prefix) -> None:
        with self._lock:
            self._by_key[key] = [prefix, *self._by_key.pop(key, [])][:_MOST_VERSIONS]
            total = sum(each.size for versions in self._by_key.values() for each in versions)
            while total > _MOST_BYTES:
                total -= sum(each.size for each in self._by_key.popitem(last=False)[1])
