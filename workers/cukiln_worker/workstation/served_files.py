"""This machine's copies of the files that the service has sent, kept for a week after last use."""

import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO

from cukiln.core.digest import is_digest
from cukiln.store.blobs import BlobStore

_KEPT_SECONDS = 7 * 86400
_AT_ONCE = 5000

Fetch = Callable[[list[str]], Iterator[tuple[str, IO[bytes]]]]
"""Gives each digest with its content, leaving out what the service lacks."""


class ServedFiles(BlobStore):
    """Only `prefetch` asks the service."""

    def __init__(self, home: Path, fetch: Fetch) -> None:
        super().__init__(home / "served")
        self._fetch = fetch
        # What a service in this same home has stored is read where it is.
        self._local = BlobStore(home / "blobs") if (home / "blobs/incoming").is_dir() else None

    def path(self, digest: str) -> Path:
        if self._local and self._local.is_intact(digest):
            return self._local.path(digest)
        return super().path(digest)

    def prefetch(self, digests: Iterable[str]) -> None:
        wanted = set(filter(is_digest, digests))
        elsewhere = self._local.lost(wanted) if self._local else wanted
        lacking = sorted(digest for digest in elsewhere if not self.reserve(digest))
        for start in range(0, len(lacking), _AT_ONCE):
            for _, content in self._fetch(lacking[start : start + _AT_ONCE]):
                self.put_stream(content)

    def prune(self) -> None:
        before = time.time() - _KEPT_SECONDS
        self.remove(self.listing(), before)
        self.remove_partial_files(before)
