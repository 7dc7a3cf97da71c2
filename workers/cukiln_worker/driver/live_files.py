"""A running driver's /src, as the compile cache looks at a tree. Hold the snapshot's lock."""

import stat
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

from cukiln.core.actions.reads import observe
from cukiln.core.sources.tree import Entry, follow_links
from cukiln_worker.driver.snapshot import Snapshot


class LiveFiles:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._present = snapshot, snapshot.folder.present
        self._modes = {path: status.mode for path, status in self._present.items()}
        self._links = {path for path, mode in self._modes.items() if stat.S_ISLNK(mode)}
        self._observed: dict[str, str] = {}
        """For the paths that pass no link."""
        self._spans: dict[object, dict[str, int]] = {}
        snapshot.on_change.append(self._forget)

    @property
    def has_links(self) -> bool:
        return bool(self._links)

    def get(self, path: str) -> Entry | None:
        return self._snapshot.peek(path)

    def has_folder(self, path: str) -> bool:
        return stat.S_ISDIR(self._modes.get(path, 0))

    def follow(self, path: str) -> str | None:
        return follow_links(path, self.get)

    def mode_of(self, path: str) -> int:
        """0 for what is absent."""
        return self._modes.get(path, 0)

    def observe(self, path: str) -> str:
        if (found := self._observed.get(path)) is None:
            found = observe(self, path)
            if "@" not in found and self.follow(path) == path:
                self._observed[path] = found
        return found

    def possibly_changed(self, seen: Mapping[str, str]) -> list[str]:
        """The paths in `seen`, except those that are already known to be unchanged."""
        return sorted(path for path, _ in seen.items() - self._observed.items())

    @contextmanager
    def noting_changes(self) -> Iterator[dict[str, int]]:
        """Gives the paths that change meanwhile, with their modes at the start. Needs no lock."""
        span = object()
        with self._snapshot.lock:
            changed = self._spans[span] = {}
        try:
            yield changed
        finally:
            with self._snapshot.lock:
                del self._spans[span]

    def _forget(self, paths: Collection[str]) -> None:
        has_new_link = False
        for path in paths:
            before = self._modes.pop(path, 0)
            if now := self._present[path].mode if path in self._present else 0:
                self._modes[path] = now
            if before == now and stat.S_ISDIR(now):
                continue
            for changed in self._spans.values():
                changed.setdefault(path, before)
            self._observed.pop(path, None)
            self._links.discard(path)
            if stat.S_ISLNK(now):
                self._links.add(path)
                has_new_link = True
        if has_new_link:
            self._observed.clear()
