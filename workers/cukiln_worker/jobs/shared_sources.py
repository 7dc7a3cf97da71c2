"""Trees that are laid out once, for all the sandboxes that only read their sources."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from cukiln.core.sources.tree import Tree
from cukiln.store.blobs import BlobStore
from cukiln.taking_turns import taking_turns
from cukiln_worker.jobs.removal import discard
from cukiln_worker.jobs.workspace import Workspace


@dataclass
class _Copy:
    workspace: Workspace
    wanted: object = None
    users: int = 0
    is_ready: bool = False
    laying: threading.Lock = field(default_factory=threading.Lock)


class SharedSources:
    """There are only as many copies as there have been different trees in use at one time.

    A driver's snapshots differ in a few files, so their copies share the others by hard links.
    """

    def __init__(self, new_workspace: Callable[[], Workspace]) -> None:
        self._new_workspace = new_workspace
        self._copies: list[_Copy] = []
        self._lock = threading.Lock()

    @contextmanager
    def borrow(
        self, tree: Tree, blobs: BlobStore, mtime_offsets: Mapping[str, int], build: str
    ) -> Iterator[Path]:
        """The folder must be mounted read-only. `mtime_offsets` is as for `Workspace.reset`."""
        copy = self._take((tree.digest, dict(mtime_offsets)))
        try:
            if not copy.is_ready:
                self._lay(build, copy, partial(copy.workspace.reset, tree, blobs, mtime_offsets))
            yield copy.workspace.root / "src"
        finally:
            self._release(copy)

    def discard_idle(self) -> None:
        with self._lock:
            idle = [each for each in self._copies if not each.users]
            self._copies = [each for each in self._copies if each.users]
        for each in idle:
            discard(each.workspace.root)

    @taking_turns(lambda self, build, copy, reset: build)
    def _lay(self, build: str, copy: _Copy, reset: Callable[[Workspace | None], None]) -> None:
        """A build's copies take turns, so that the first is there for the others to link to."""
        with copy.laying:
            if copy.is_ready:
                return
            with self._lock:
                donor = next((each for each in self._copies if each.is_ready and each.users), copy)
                donor.users += 1
            try:
                reset(None if donor is copy else donor.workspace)
                copy.is_ready = True
            finally:
                self._release(donor)

    def _release(self, copy: _Copy) -> None:
        with self._lock:
            copy.users -= 1

    def _take(self, wanted: object) -> _Copy:
        with self._lock:
            same = (each for each in self._copies if each.wanted == wanted)
            idle = (each for each in self._copies if not each.users)
            if (copy := next(same, None) or next(idle, None)) is None:
                self._copies.append(copy := _Copy(self._new_workspace()))
            if not copy.users:
                # Even with the same tree, since an idle folder may have been changed.
                copy.wanted, copy.is_ready = wanted, False
            copy.users += 1
            return copy
