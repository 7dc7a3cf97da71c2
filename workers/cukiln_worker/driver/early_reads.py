"""Finds a compile that read a file before the build had finished writing it.

A build file may lack a dependency and work only in the usual order. More parallel jobs break that.
"""

from collections.abc import Mapping

from cukiln.core.actions.reads import ABSENT, FOLDER
from cukiln_worker.driver.live_files import LiveFiles
from cukiln_worker.driver.snapshot import Snapshot

WHILE_CHANGING = "changing"
"""Stands for what was seen of a file that changed while the compile ran."""


class EarlyReads:
    def __init__(self, snapshot: Snapshot, files: LiveFiles, *, is_on: bool) -> None:
        self.is_on = is_on
        self._snapshot, self._files = snapshot, files
        self._seen: list[Mapping[str, str]] = []
        self._changed: set[str] = set()
        if is_on:
            snapshot.on_change.append(self._changed.update)

    def note(self, seen: Mapping[str, str]) -> None:
        """Takes what a compile observed, without its own outputs."""
        if self.is_on:
            self._seen.append(seen)

    def first(self) -> str | None:
        """For a run that has ended. A file that is gone again was an intermediate one."""
        if not self._seen:
            return None
        self._snapshot.refresh()
        early = (
            path
            for seen in self._seen
            # What a path gives can change with no event for it only if it passes a link.
            for path in (seen if self._files.has_links else self._changed & seen.keys())
            if not path.startswith("/")
            and self._files.observe(path) not in (seen[path], ABSENT, FOLDER)
        )
        return min(early, default=None)
