"""A worker's pool of workspaces, and the removal of those that dead workers left."""

import fcntl
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from filelock import FileLock

from cukiln_worker.jobs.removal import discard
from cukiln_worker.jobs.shared_sources import SharedSources
from cukiln_worker.jobs.workspace import Workspace


class Workspaces:
    def __init__(self, parent: Path, worker: str) -> None:
        parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.parent, self._root = parent, parent / worker
        self._numbers = itertools.count()
        self._idle: list[tuple[Workspace, int | None]] = []
        self.shared = SharedSources(partial(self._new, is_read_only=True))
        with FileLock(parent.with_suffix(".lock")):
            for folder in parent.iterdir():
                # Another user's leftover may not even open.
                with suppress(OSError):
                    if (descriptor := _take(folder)) is not None:
                        discard(folder)
                        os.close(descriptor)
            self._root.mkdir()
            # Held until this process ends, however it does.
            self._owned = _take(self._root)

    @contextmanager
    def borrow(self, fresh_for: int | None = None) -> Iterator[Workspace]:
        """The one last used, whose files are the likeliest to be wanted again.

        `fresh_for` is a build that must not depend on earlier ones. It gets a new folder.
        """
        try:
            workspace, made_for = self._idle.pop()
        except IndexError:
            workspace, made_for = None, None
        if workspace is None or fresh_for not in (None, made_for):
            if workspace:
                discard(workspace.root)
            workspace, made_for = self._new(), fresh_for
        try:
            yield workspace
        finally:
            workspace.empty_scratch()
            self._idle.append((workspace, made_for))

    def discard_idle(self) -> None:
        with suppress(IndexError):
            while True:
                discard(self._idle.pop()[0].root)
        self.shared.discard_idle()

    def close(self) -> None:
        discard(self._root)

    def _new(self, *, is_read_only: bool = False) -> Workspace:
        return Workspace(self._root / str(next(self._numbers)), is_read_only=is_read_only)


def _take(folder: Path) -> int | None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor
