"""A fatbin: the cubins, PTX and LTO code of one translation unit, each perhaps compressed."""

import zlib
from dataclasses import dataclass, field
from typing import Literal

from cukiln.binaries.bounds import DamagedError, check_inside, cut, unpack
from cukiln.binaries.file_bytes import Content
from cukiln.core.limits import GIB
from cukiln.core.toolchains.arch import Arch

MAGIC = b"\x50\xed\x55\xba\x01\x00\x10\x00"
LARGEST_IMAGE = 2 * GIB - 1

Kind = Literal["cubin", "ptx", "lto"]
_KINDS: dict[int, Kind] = {1: "ptx", 2: "cubin", 8: "lto"}
_COMPRESSIONS = {0x1000: "zlib", 0x2000: "lz4", 0x8000: "zstd"}
_SUFFIXES = {0x100000: "a", 0x200000: "f"}
_ENTRY = "<H2xIQI8xI8xQ8xQ"
_ENTRY_BYTES = 64


@dataclass(frozen=True)
class Entry:
    kind: Kind
    arch: Arch
    compression: str | None
    plain_bytes: int
    stored: Content = field(repr=False)

    def unpacked(self) -> Content:
        # LTO code is in a closed format, whatever its flags say.
        if self.compression is None or self.kind == "lto":
            return self.stored
        if not 0 < self.plain_bytes <= LARGEST_IMAGE:
            raise DamagedError(f"its {self.arch} image claims {self.plain_bytes:,} bytes")
        plain = _decompress(self.compression, self.stored[:], self.plain_bytes)
        if len(plain) != self.plain_bytes:
            raise DamagedError(f"its {self.arch} image does not decompress")
        return plain


def is_fatbin(content: Content) -> bool:
    return content[:4] == MAGIC[:4]


def read_fatbin(content: Content, start: int = 0) -> tuple[list[Entry], int]:
    """The entries of the fatbin at `start`, and where it ends."""
    header_bytes, size = unpack("<6xHQ", content, start, "a fatbin's header")
    if header_bytes < 16:
        raise DamagedError("a fatbin's header is too short")
    check_inside(content, start, header_bytes + size, "a fatbin")
    entries, position, end = [], start + header_bytes, start + header_bytes + size
    while position < end:
        fields = unpack(_ENTRY, content, position, "an image's header")
        kind, header_bytes, padded, packed, number, flags, plain = fields
        if header_bytes < _ENTRY_BYTES or position + header_bytes + padded > end:
            raise DamagedError("an image does not fit its fatbin")
        compression = next((name for bit, name in _COMPRESSIONS.items() if flags & bit), None)
        suffix = next((name for bit, name in _SUFFIXES.items() if flags & bit), "")
        if kind in _KINDS:
            size = min(packed, padded) if compression else padded
            stored = cut(content, position + header_bytes, size, "an image")
            arch = Arch(number, suffix, virtual=_KINDS[kind] != "cubin")
            entries.append(Entry(_KINDS[kind], arch, compression, plain, stored))
        position += header_bytes + padded
    return entries, end


def _decompress(compression: str, stored: bytes, size: int) -> bytes:
    """Empty where it fails. The codecs are imported late, since many files need neither."""
    if compression == "zstd":
        import zstandard

        try:
            if zstandard.frame_content_size(stored) not in (size, -1):
                return b""
            return zstandard.ZstdDecompressor().stream_reader(stored).read(size)
        except zstandard.ZstdError:
            return b""
    if compression == "lz4":
        import lz4.block

        try:
            return bytes(
                lz4.block.decompress(stored, uncompressed_size=min(size, 256 * len(stored)))
            )
        except (lz4.block.LZ4BlockError, ValueError):
            return b""
    try:
        return zlib.decompressobj().decompress(stored, size)
    except zlib.error:
        return b""
