"""Reads the archs out of what a driver built."""

import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from cukiln.binaries.archs import archs_in
from cukiln.core.limits import GIB
from cukiln.core.problems import CukilnError
from cukiln.core.tree import Entry
from cukiln.store.blobs import BlobStore

_MOST_UNPACKED = 4 * GIB


def archs_of(blobs: BlobStore, files: Iterable[Entry]) -> set[str]:
    found: set[str] = set()
    for digest in {entry.content for entry in files}:
        for content in _contents(blobs.path(digest)):
            with suppress(CukilnError):
                found |= archs_in(content)
    return found


def _contents(file: Path) -> Iterator[bytes]:
    """The file, or if it is a wheel, the libraries in it."""
    content = file.read_bytes()
    if not content.startswith(b"PK\3\4"):
        yield content
        return
    room = _MOST_UNPACKED
    with suppress(zipfile.BadZipFile, zlib.error, RuntimeError), zipfile.ZipFile(file) as wheel:
        for member in wheel.infolist():
            if member.file_size <= room and not member.filename.endswith((".py", ".h", "/")):
                room -= member.file_size
                yield wheel.read(member)
