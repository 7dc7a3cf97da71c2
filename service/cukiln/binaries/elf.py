"""64-bit little-endian ELF, for the host and the GPU alike.

pyelftools builds an object for every field, and a library can hold thousands of cubins.
"""

import struct
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from cukiln.binaries.bounds import DamagedError, check_inside, string_at, strings_at, unpack
from cukiln.binaries.file_bytes import Content, part_of

MAGIC = b"\x7fELF\x02\x01"
CUDA_MACHINE = 190
RELOCATABLE = 1
PROGRAM_BITS, _SYMBOLS, _DYNAMIC, _NO_BITS, _VERSIONS_NEEDED = 1, 2, 6, 8, 0x6FFFFFFE
_NEEDED, _RPATH, _RUNPATH = 1, 15, 29
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_IN_FIRST_SECTION = 0xFFFF


class Section(NamedTuple):
    name: str
    kind: int
    flags: int
    offset: int
    size: int
    link: int
    info: int


class Symbol(NamedTuple):
    name: str
    kind: int
    other: int
    section: int


def is_elf(content: Content) -> bool:
    return content[: len(MAGIC)] == MAGIC


class Elf:
    def __init__(self, content: Content, start: int = 0) -> None:
        """`start` is where it begins in `content`, and other bytes may follow it."""
        self._content, self._start = content, start
        header = unpack("<8xB7xHHIQQQI2xHH2xHH", content, start, "the ELF header")
        self.abi: int = header[0]
        self.kind: int = header[1]
        self.machine: int = header[2]
        self.version: int = header[3]
        self.flags: int = header[7]
        segments, table = header[5:7]
        segment_size, segment_count, count, names = header[8:]
        if table and (count == 0 or names == _IN_FIRST_SECTION):
            first = unpack(_SECTION.format, content, start + table, "the section table")
            count, names = count or first[5], first[6] if names == _IN_FIRST_SECTION else names
        self.sections = self._read_sections(table, count, names)
        stored = [each for each in self.sections if self._is_stored(each)]
        self.size: int = max(
            table + count * _SECTION.size,
            segments + segment_count * segment_size,
            *(each.offset + each.size for each in stored),
        )
        check_inside(content, start, self.size, "its last section")
        # From sm_100 on, a cubin names some of its data twice.
        if sum(each.size for each in stored) > 2 * self.size:
            raise DamagedError("its sections overlap")

    def section(self, name: str) -> Section | None:
        return self._by_name.get(name)

    def content(self, section: Section | None) -> bytes:
        return self.unread(section)[:]

    def unread(self, section: Section | None) -> Content:
        """Empty for a section that is absent or takes no room in the file."""
        if section is None or not self._is_stored(section):
            return b""
        return part_of(self._content, self._start + section.offset, section.size)

    @cached_property
    def symbols(self) -> list[Symbol]:
        table, names = self._table(_SYMBOLS)
        rows = list(_SYMBOL.iter_unpack(table[: len(table) - len(table) % _SYMBOL.size]))
        named = zip(strings_at(names, (row[0] for row in rows)), rows, strict=True)
        return [
            Symbol(name, info & 0xF, other, where) for name, (_, info, other, where, _, _) in named
        ]

    def needed_libraries(self) -> list[str]:
        return self._dynamic_strings(_NEEDED)

    def run_path(self) -> list[str]:
        """The entries of its RPATH and RUNPATH."""
        paths = self._dynamic_strings(_RPATH, _RUNPATH)
        return [entry for path in paths if path for entry in path.split(":")]

    def needed_versions(self) -> Iterator[str]:
        """Such as GLIBC_2.34 and GLIBCXX_3.4.29."""
        table, names = self._table(_VERSIONS_NEEDED)
        library, room = 0, len(table) // 16
        while table:
            count, first, following = unpack("<2xH4xII", table, library, "a needed library")
            version = library + first
            if (room := room - count) < 0:
                raise DamagedError("its table of needed versions overlaps itself")
            for _ in range(count):
                name, step = unpack("<8xII", table, version, "a needed version")
                yield string_at(names, name)
                version += step
            if not following:
                return
            library += following

    @cached_property
    def _by_name(self) -> dict[str, Section]:
        return {section.name: section for section in self.sections}

    def _dynamic_strings(self, *tags: int) -> list[str]:
        table, names = self._table(_DYNAMIC)
        entries = struct.iter_unpack("<QQ", table[: len(table) - len(table) % 16])
        return strings_at(names, (min(value, len(names)) for tag, value in entries if tag in tags))

    def _is_stored(self, section: Section) -> bool:
        if self.machine == CUDA_MACHINE and section.kind != PROGRAM_BITS:
            # Relocatable cubins give these sections kinds of their own, and store nothing.
            name = section.name.replace(".nv.merc.", ".", 1)
            if name.startswith((".nv.shared.", ".nv.local.", ".nv_debug.shared")):
                return False
            if name == ".nv.global":
                return False
        return section.kind not in (0, _NO_BITS)

    def _table(self, kind: int) -> tuple[bytes, bytes]:
        """The first section of that kind, and the names that it refers to."""
        for section in self.sections:
            if section.kind == kind:
                if section.link >= len(self.sections):
                    raise DamagedError("a table's names are missing")
                return self.content(section), self.content(self.sections[section.link])
        return b"", b""

    def _read_sections(self, table: int, count: int, names: int) -> list[Section]:
        if not count:
            return []
        start, size = self._start + table, count * _SECTION.size
        check_inside(self._content, start, size, "the section table")
        rows = list(_SECTION.iter_unpack(self._content[start : start + size]))
        if names >= count:
            raise DamagedError("the sections' names are missing")
        start = self._start + rows[names][4]
        text = self._content[start : start + rows[names][5]]
        named = zip(strings_at(text, (row[0] for row in rows)), rows, strict=True)
        return [
            Section(name, kind, flags, offset, length, link, info)
            for name, (_, kind, flags, _, offset, length, link, info, _, _) in named
        ]
