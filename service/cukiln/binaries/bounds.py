"""Reads that stay inside a file. Whatever is wrong with one is a DamagedError."""

import struct
from collections.abc import Iterable
from typing import Any

from cukiln.binaries.file_bytes import Content, part_of
from cukiln.core.limits import MIB
from cukiln.core.problems import RefusedError


class DamagedError(RefusedError):
    def __init__(self, fault: str) -> None:
        super().__init__(
            "damaged-binary",
            f"The file is cut short or damaged: {fault}.",
            "Download or build it again.",
        )


def cut(content: Content, start: int, size: int, what: str) -> Content:
    check_inside(content, start, size, what)
    return part_of(content, start, size)


def check_inside(content: Content, start: int, size: int, what: str) -> None:
    if start + size > len(content):
        raise DamagedError(f"{what} ends at byte {start + size:,} of {len(content):,}")


def unpack(layout: str, content: Content, start: int, what: str) -> tuple[Any, ...]:
    check_inside(content, start, size := struct.calcsize(layout), what)
    return struct.unpack(layout, content[start : start + size])


def strings_at(table: bytes, starts: Iterable[int]) -> list[str]:
    """Names may overlap in the table, so their total size is limited to protect the memory."""
    names, room = [], 32 * len(table) + MIB
    for start in starts:
        names.append(string_at(table, start))
        if (room := room - len(names[-1])) < 0:
            raise DamagedError("its names overlap")
    return names


def string_at(table: bytes, start: int) -> str:
    end = table.find(b"\0", start)
    if end < 0:
        raise DamagedError("a name lies outside its table")
    return table[start:end].decode(errors="replace")
