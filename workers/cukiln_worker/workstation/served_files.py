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

    def __init__(self, folder: Path, fetch: Fetch) -> None:
        super().__init__(folder)
        self._fetch = fetch

    def prefetch(self, digests: Iterable[str]) -> None:
        lacking = sorted(d for d in set(digests) if is_digest(d) and not self.reserve(d))
        for start in range(0, len(lacking), _AT_ONCE):
            for _, content in self._fetch(lacking[start : start + _AT_ONCE]):
                self.put_stream(content)

    def prune(self) -> None:
        before = time.time() - _KEPT_SECONDS
        self.remove(self.listing(), before)
        self.remove_drafts(before)
