"""Looks into a Python wheel: its binaries, and what it says that it needs."""

import io
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from email.message import Message
from email.parser import HeaderParser
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

from cukiln.binaries import archive, elf, fatbin
from cukiln.binaries.bounds import DamagedError
from cukiln.binaries.file_bytes import Content, FileBytes
from cukiln.core.limits import GIB, MAX_UNPACKED_BYTES, MIB

_MAGIC = b"PK\3\4"
_LARGEST_METADATA = 16 * MIB
_TORCH = re.compile(r"torch\s*(?![\w.\[-])\(?([^;)]*)\)?", re.IGNORECASE)


class Member(NamedTuple):
    name: str
    content: Content


class Needs(NamedTuple):
    python: str | None
    """Such as "3.12", or "3.9 or later"."""
    torch: str | None
    """The requirement's specifier, which is empty if any version will do."""


def is_zip(content: Content) -> bool:
    return content[:4] == _MAGIC


def binaries(content: Content) -> list[Member]:
    """They are unpacked into one temp file, which lasts as long as they do."""
    places, room = [], MAX_UNPACKED_BYTES
    with _opened(content) as wheel, NamedTemporaryFile(buffering=0) as unpacked:
        for member in wheel.infolist():
            with wheel.open(member) as packed:
                start = packed.read(len(archive.THIN_MAGIC))
                if not (_is_binary(start) or member.filename.endswith(".ptx")):
                    continue
                if (room := room - member.file_size) < 0:
                    limit = MAX_UNPACKED_BYTES // GIB
                    raise DamagedError(f"its binaries unpack to more than the limit of {limit} GiB")
                places.append((member.filename, unpacked.tell(), member.file_size))
                unpacked.write(start)
                shutil.copyfileobj(packed, unpacked)
        whole = FileBytes(Path(unpacked.name))
    return [Member(name, whole.part(start, size)) for name, start, size in places]


def info_file(content: Content, name: str = "METADATA") -> bytes:
    """A file of its .dist-info, or nothing."""
    own = re.compile(rf"[^/]+\.dist-info/{name}")
    with _opened(content) as wheel:
        for path in filter(own.fullmatch, wheel.namelist()):
            with wheel.open(path) as file:
                return file.read(_LARGEST_METADATA)
    return b""


def headers(content: Content, name: str = "METADATA") -> Message:
    return HeaderParser().parsestr(info_file(content, name).decode(errors="replace"))


def needs(content: Content) -> Needs:
    tags, metadata = headers(content, "WHEEL"), headers(content)
    torch = (_TORCH.fullmatch(each) for each in metadata.get_all("Requires-Dist", []))
    specifiers = [found[1].replace(" ", "") for found in torch if found]
    pythons = {_python(tag, metadata.get("Requires-Python")) for tag in tags.get_all("Tag", [])}
    return Needs(
        ", ".join(sorted(pythons)) or None,
        ",".join(filter(None, specifiers)) if specifiers else None,
    )


def _python(tag: str, requires: str | None) -> str:
    if found := re.match(r"cp(\d)(\d+)-(abi3|cp\d+t)?", tag):
        note = "" if not found[3] else " or later" if found[3] == "abi3" else ", free-threaded"
        return f"{found[1]}.{found[2]}{note}"
    return str(requires or "any")


def _is_binary(start: bytes) -> bool:
    return elf.is_elf(start) or archive.is_archive(start) or start.startswith(fatbin.MAGIC)


@contextmanager
def _opened(content: Content) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(io.BufferedReader(_Stream(content), 1 << 16)) as wheel:
            yield wheel
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise DamagedError(f"it cannot be read as a zip ({error})") from error


class _Stream(io.RawIOBase):
    def __init__(self, content: Content) -> None:
        self._content, self._at = content, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._at = max(0, offset + (0, self._at, len(self._content))[whence])
        return self._at

    def readinto(self, buffer: Any, /) -> int:
        part = self._content[self._at : self._at + len(buffer)]
        buffer[: len(part)] = part
        self._at += len(part)
        return len(part)
