"""Reads the archs out of what a driver built."""

import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from cukiln.binaries import archive, elf, fatbin, ptx
from cukiln.binaries.archs import archs_in
from cukiln.core.limits import GIB
from cukiln.core.problems import CukilnError
from cukiln.core.tree import Entry
from cukiln.store.blobs import BlobStore

_MOST_UNPACKED = 4 * GIB
_HEAD_BYTES = 1 << 16
_MAY_HOLD_CODE = (elf.is_elf, archive.is_archive, fatbin.is_fatbin, ptx.is_ptx)


def archs_of(blobs: BlobStore, files: Iterable[Entry]) -> set[str]:
    found: set[str] = set()
    for digest in {entry.content for entry in files}:
        for content in _contents(blobs.path(digest)):
            with suppress(CukilnError):
                found |= archs_in(content)
    return found


def _contents(file: Path) -> Iterator[bytes]:
    """The file, or if it is a wheel, the libraries in it."""
    with file.open("rb") as stream:
        head = stream.read(_HEAD_BYTES)
    if not head.startswith(b"PK\3\4"):
        if any(test(head) for test in _MAY_HOLD_CODE):
            yield file.read_bytes()
        return
    room = _MOST_UNPACKED
    with suppress(zipfile.BadZipFile, zlib.error, RuntimeError), zipfile.ZipFile(file) as wheel:
        for member in wheel.infolist():
            if member.file_size <= room and not member.filename.endswith((".py", ".h", "/")):
                room -= member.file_size
                yield wheel.read(member)
