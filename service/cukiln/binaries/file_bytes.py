"""A file that can be sliced like bytes, so that the readers hold only the parts that they look at.

It is not mmap, since the pages that mmap has touched stay in the process's resident memory.
"""

import copy
import hashlib
import os
import re
import weakref
from collections.abc import Iterator
from pathlib import Path

_CHUNK_BYTES = 1 << 16
_LONGEST_MATCH = 64


class FileBytes:
    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        self._span = range(os.fstat(self._descriptor).st_size)
        self._parent: FileBytes | None = None

    def __len__(self) -> int:
        return len(self._span)

    def __getitem__(self, where: slice) -> bytes:
        span = self._span[where]
        return os.pread(self._descriptor, len(span), span.start) if span else b""

    def part(self, start: int, size: int) -> "FileBytes":
        part = copy.copy(self)
        # The reference to the parent keeps the file open.
        part._span, part._parent = self._span[start : start + size], self
        return part


Content = bytes | FileBytes


def part_of(content: Content, start: int, size: int) -> Content:
    """Like a slice, but reads nothing from a file."""
    if isinstance(content, bytes):
        return content[start : start + size]
    return content.part(start, size)


def chunks(content: Content) -> Iterator[bytes]:
    return (content[at : at + _CHUNK_BYTES] for at in range(0, len(content), _CHUNK_BYTES))


def digest_in_chunks(content: Content) -> str:
    hasher = hashlib.sha256()
    for chunk in chunks(content):
        hasher.update(chunk)
    return hasher.hexdigest()


def same(one: Content, other: Content) -> bool:
    return len(one) == len(other) and all(map(bytes.__eq__, chunks(one), chunks(other)))


def find(pattern: re.Pattern[bytes], content: Content, start: int) -> int | None:
    """Where the next match begins. A match may be at most 64 bytes long."""
    for at in range(start, len(content), _CHUNK_BYTES):
        found = pattern.search(content[at : at + _CHUNK_BYTES + _LONGEST_MATCH])
        if found and found.start() < _CHUNK_BYTES:
            return at + found.start()
    return None
