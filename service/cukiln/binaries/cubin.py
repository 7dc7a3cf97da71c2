"""A cubin's arch and kernels, from its ELF header, symbols and attribute sections."""

import math
import re
import struct
from collections import defaultdict
from collections.abc import Iterator

from cukiln.binaries.bounds import cut, unpack
from cukiln.binaries.elf import CUDA_MACHINE, RELOCATABLE, Elf, Section, is_elf
from cukiln.binaries.file_bytes import Content
from cukiln.binaries.module import Kernel, Module, Version
from cukiln.core.toolchains.arch import Arch

RESERVED_SHARED_BYTES = 1024
"""From sm_90 on, a linked kernel's shared section includes this much that the system reserves."""

_FUNCTION, _ENTRY = 2, 0x10
_MOST_THREADS, _REQUIRED_THREADS, _FRAME, _STACK = 0x05, 0x10, 0x11, 0x12
_REGISTERS, _BARRIERS, _ARCH_SPECIFIC = 0x2F, 0x4C, 0x09
_SIZED = 4
_UNBOUNDED = 0xFFFFFFFF
_OWN_BANK = re.compile(r"\.nv\.constant(\d+)\.(.+)", re.DOTALL)


def is_cubin(content: Content) -> bool:
    return is_elf(content) and content[18:20] == CUDA_MACHINE.to_bytes(2, "little")


def read_cubin(content: Content) -> Module:
    elf = Elf(content)
    arch = arch_of(elf)
    functions = [each for each in elf.symbols if each.kind == _FUNCTION and each.section]
    figures: dict[tuple[int, int], int] = {}
    for attribute, value in _attributes(elf, ".nv.info"):
        if attribute in (_REGISTERS, _FRAME, _STACK):
            index, figure = unpack("<II", value, 0, "a kernel's attribute")
            if figure != _UNBOUNDED:
                figures[index, attribute] = figure
    banks, callees = defaultdict[str, list[Section]](list), defaultdict[str, list[str]](list)
    for section in elf.sections:
        if bank := _OWN_BANK.fullmatch(section.name):
            banks[bank[2]].append(section)
    for function in functions:
        if function.name.startswith("$"):
            caller, _, callee = function.name[1:].partition("$")
            callees[caller].append(callee)
    reserved = RESERVED_SHARED_BYTES if arch.number >= 90 and elf.kind != RELOCATABLE else 0
    entries = {
        symbol.name: (index, symbol)
        for index, symbol in enumerate(elf.symbols)
        if symbol.kind == _FUNCTION and symbol.other & _ENTRY
    }
    kernels = []
    for index, symbol in entries.values():
        if (text := elf.section(f".text.{symbol.name}")) is None:
            continue
        own = dict(_attributes(elf, f".nv.info.{symbol.name}"))
        shared = elf.section(f".nv.shared.{symbol.name}")
        literals = (b for b in banks[symbol.name] if not b.name.startswith(".nv.constant0."))
        kernels.append(
            Kernel(
                symbol.name,
                elf.content(text),
                constants=b"".join(map(elf.content, literals)),
                registers=figures.get((index, _REGISTERS), text.info >> 24),
                stack_bytes=figures.get((index, _STACK), figures.get((index, _FRAME), 0)),
                shared_bytes=max(shared.size - reserved, 0) if shared else 0,
                constant_bytes=sum(bank.size for bank in banks[symbol.name]),
                barriers=(own.get(_BARRIERS) or [text.flags >> 20 & 0x1F])[0],
                launch_bound=_threads(own.get(_REQUIRED_THREADS) or own.get(_MOST_THREADS)),
                callees=tuple(callees[symbol.name]),
            )
        )
    relocatable = elf.kind == RELOCATABLE
    return Module(arch, tuple(kernels), bool(functions), _toolkit(elf), relocatable=relocatable)


def arch_of(elf: Elf) -> Arch:
    if elf.abi < 8:
        return Arch(elf.flags & 0xFF, "a" if elf.flags & 0x800 else "")
    number = elf.flags >> 8 & 0xFF
    # CUDA 12.8 and 12.9 mark `a` in the header, and 13 in an attribute.
    marked = dict(_attributes(elf, ".nv.compat")).get(_ARCH_SPECIFIC, b"")
    if elf.flags & 0x8 or any(marked):
        return Arch(number, "a")
    # Only the recorded command tells sm_100f from sm_100.
    return Arch(number, "f" if re.search(rb"-arch[ =]sm_\d+f", _tool_note(elf)) else "")


def _tool_note(elf: Elf) -> bytes:
    return elf.content(elf.section(".note.nv.tkinfo"))


def _toolkit(elf: Elf) -> Version | None:
    if release := re.search(rb"release (\d{1,3})\.(\d{1,3})", _tool_note(elf)):
        return int(release[1]), int(release[2])
    return divmod(elf.version, 10) if 50 <= elf.version < 1000 else None


def _attributes(elf: Elf, name: str) -> Iterator[tuple[int, bytes]]:
    content, position = elf.content(elf.section(name)), 0
    while position + 4 <= len(content):
        form, attribute, size = struct.unpack_from("<BBH", content, position)
        if form == _SIZED:
            yield attribute, cut(content, position + 4, size, "an attribute")[:]
            position += size
        else:
            yield attribute, content[position + 2 : position + 4]
        position += 4


def _threads(dimensions: bytes | None) -> int | None:
    return math.prod(unpack("<III", dimensions, 0, "a launch bound")) if dimensions else None
