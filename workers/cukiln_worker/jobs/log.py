"""A run's log: capped, visibly, and stored in pieces while it grows."""

import threading
from contextlib import suppress

from cukiln.core.limits import MIB
from cukiln.store.blobs import BlobStore
from cukiln.store.outage import OutageError

_MOST_PIECES = 2000
_TAIL_BYTES = 64 * 1024


class Log:
    def __init__(self, blobs: BlobStore, limit: int) -> None:
        self._blobs = blobs
        self._limit = limit
        self._head = bytearray()
        # The end is kept too, as that is where a failure shows.
        self._tail = b""
        self._overflow = 0
        self._pieces: list[str] = []
        self._stored_bytes = 0
        self._lock = threading.Lock()

    def write(self, data: bytes) -> None:
        with self._lock:
            room = self._limit - len(self._head)
            self._head += data[:room]
            if rest := data[room:]:
                self._overflow += len(rest)
                self._tail = (self._tail + rest)[-_TAIL_BYTES:]

    def pieces(self) -> list[str]:
        """Stores the whole lines that are new. Together the pieces are the start of the log."""
        with self._lock:
            end = self._head.rfind(b"\n", self._stored_bytes) + 1
            new = bytes(self._head[self._stored_bytes : end])
        if new and len(self._pieces) < _MOST_PIECES:
            # They are stored at a later call then.
            with suppress(OutageError):
                self._pieces.append(self._blobs.put(new).digest)
                self._stored_bytes = end
        return list(self._pieces)

    def content(self) -> bytes:
        with self._lock:
            cut = self._overflow - len(self._tail)
            notice = f"\n[{cut:,} bytes cut: the log's limit is {self._limit // MIB} MiB]\n"
            return bytes(self._head) + (notice.encode() if cut else b"") + self._tail

    def store(self) -> str | None:
        content = self.content()
        return self._blobs.put(content).digest if content else None
