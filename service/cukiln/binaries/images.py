"""Finds the device code in any file: cubin, PTX, fatbin, host file, archive or wheel."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from sys import intern

from cukiln.binaries import archive, cubin, elf, fatbin, ptx, wheel
from cukiln.binaries.bounds import DamagedError
from cukiln.binaries.file_bytes import Content, find, part_of
from cukiln.binaries.module import Module
from cukiln.core.toolchains.arch import Arch

_LINKED, _UNLINKED = ".nv_fatbin", "__nv_relfatbin"
_DATA_SECTIONS = (".rodata", ".data", ".lrodata", ".ldata", ".nv_fatbin")
_FATBIN = re.compile(re.escape(fatbin.MAGIC))
_EMBEDDED = re.compile(_FATBIN.pattern + b"|" + re.escape(elf.MAGIC) + b".{12}\xbe\x00", re.DOTALL)


@dataclass(frozen=True)
class Image:
    """The code for one arch. It keeps none of it: a library can unpack to gigabytes."""

    entry: fatbin.Entry
    member: str = ""
    """The member of an archive or a wheel that holds it."""
    section: str = ""
    """The host section that holds it."""

    @property
    def kind(self) -> fatbin.Kind:
        return self.entry.kind

    @property
    def arch(self) -> Arch:
        return self.entry.arch

    @property
    def label(self) -> str:
        """As nvcc's `code=` names it: sm_90, compute_90 or lto_90."""
        return f"lto_{self.arch.target}" if self.kind == "lto" else str(self.arch)

    def content(self) -> Content:
        """The cubin or the PTX, as a file of its own."""
        plain = self.entry.unpacked()
        return plain[:].rstrip(b"\0") if self.kind == "ptx" else plain

    def module(self, content: Content | None = None) -> Module:
        """Pass `content` if it is at hand, to avoid decompressing it again."""
        if self.kind == "lto":
            return Module(self.arch, (), has_functions=True, relocatable=True)
        return (ptx.read_ptx if self.kind == "ptx" else cubin.read_cubin)(content or self.content())

    @cached_property
    def outline(self) -> Module:
        """The module with only its kernels' symbols."""
        module = self.module()
        return replace(module, kernels=(), symbols=tuple(intern(k.symbol) for k in module.kernels))


Unit = list[Image]
"""Images of the same code, of which the driver loads one."""


def kind_of(content: Content) -> str | None:
    """cubin, ptx, fatbin, object, archive, library, program or wheel; None for any other file."""
    if cubin.is_cubin(content):
        return "cubin"
    if elf.is_elf(content):
        host = elf.Elf(content)
        if host.kind == elf.RELOCATABLE:
            return "object"
        return "program" if host.kind == 2 or host.section(".interp") else "library"
    if archive.is_archive(content):
        return "archive"
    if wheel.is_zip(content):
        return "wheel"
    if fatbin.is_fatbin(content):
        return "fatbin"
    return "ptx" if ptx.is_ptx(content) else None


def images_in(content: Content) -> list[Image]:
    """In the file's order; empty for a file with no CUDA code. Raises DamagedError."""
    return [image for unit in units_in(content) for image in unit]


def units_in(content: Content) -> list[Unit]:
    if not wheel.is_zip(content):
        return list(_units_of_file(content, ""))
    members = wheel.binaries(content)
    return [unit for member in members for unit in _units_of_file(member.content, member.name)]


def units_with_code(content: Content) -> list[Unit]:
    """Without the empty unit that nvcc links in, for its default arch, unless that is all."""
    units = [unit for unit in units_in(content) if unit]
    return [u for u in units if any(image.outline.has_functions for image in u)] or units


def _units_of_file(content: Content, name: str) -> Iterator[Unit]:
    if not archive.is_archive(content):
        yield from _units(content, name)
        return
    for member in archive.members(content):
        yield from _units(member.content, f"{name}:{member.name}" if name else member.name)


def _units(content: Content, member: str) -> Iterator[Unit]:
    if cubin.is_cubin(content):
        yield [_bare("cubin", cubin.arch_of(elf.Elf(content)), content, member)]
    elif elf.is_elf(content):
        yield from _in_host_file(elf.Elf(content), member)
    elif fatbin.is_fatbin(content):
        yield from _fatbins(content, member, "")
    elif ptx.is_ptx(content):
        yield [_bare("ptx", ptx.read_ptx(content).arch, content, member)]


def _bare(kind: fatbin.Kind, arch: Arch, content: Content, member: str, section: str = "") -> Image:
    return Image(fatbin.Entry(kind, arch, None, len(content), content), member, section)


def _in_host_file(host: elf.Elf, member: str) -> Iterator[Unit]:
    for section in host.sections:
        # A linked file keeps its relocatable code too, but never loads it.
        if section.name == _LINKED or (section.name == _UNLINKED and host.kind == elf.RELOCATABLE):
            yield from _fatbins(host.unread(section), member, section.name)
        elif section.kind == elf.PROGRAM_BITS and section.name.startswith(_DATA_SECTIONS):
            yield from _embedded(host.unread(section), member, section.name)


def _fatbins(content: Content, member: str, section: str) -> Iterator[Unit]:
    position: int | None = 0
    while position is not None and content:
        if position == 0 and not fatbin.is_fatbin(content):
            raise DamagedError(f"its {section} section contains no fatbin")
        entries, end = fatbin.read_fatbin(content, position)
        yield [Image(entry, member, section) for entry in entries]
        position = find(_FATBIN, content, end)


def _embedded(content: Content, member: str, section: str) -> Iterator[Unit]:
    """Cubins and fatbins that `xxd -i` or `.incbin` made into arrays."""
    position = 0
    while (start := find(_EMBEDDED, content, position)) is not None:
        position = start + 1
        # Other data may start with the same magic bytes by chance.
        with suppress(DamagedError):
            if fatbin.is_fatbin(content[start : start + 4]):
                entries, position = fatbin.read_fatbin(content, start)
                yield [Image(entry, member, section) for entry in entries]
            else:
                inner = elf.Elf(content, start)
                position = max(start + inner.size, position)
                whole = part_of(content, start, inner.size)
                yield [_bare("cubin", cubin.arch_of(inner), whole, member, section)]
