"""Says how two versions of an artifact differ: in which member, section, arch and kernel."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

from cukiln.binaries import archive, cubin, elf, fatbin, ptx, wheel
from cukiln.binaries.bounds import DamagedError
from cukiln.binaries.file_bytes import Content, same
from cukiln.binaries.images import Image, images_in
from cukiln.binaries.module import Kernel, Module
from cukiln.binaries.names import demangled
from cukiln.core.toolchains.arch import INSTRUCTION_BYTES
from cukiln.proof.first_difference import first_offset, is_text, quote_bytes, quote_text

MOST_LINES = 12
_LONGEST_NAME = 500
_EXECUTABLE = 0x4
_MODULE_ID = re.compile(r"(?:_GLOBAL__N_|_INTERNAL|__nv_static_\d+_)\w*?_cu_[0-9a-f]{8}(?:_\d+)?")
_DERIVED_SECTIONS = (".note.gnu.build-id", ".symtab", ".dynsym", ".rel", ".shstrtab", ".nv.merc.")
"""Sections that change because others did."""

_Part = TypeVar("_Part")
_Where = tuple[str, ...]


def explain(original: Content, rebuilt: Content) -> list[str]:
    lines = list(islice(_explain((), original, rebuilt), MOST_LINES + 1))
    return lines if len(lines) <= MOST_LINES else [*lines[:MOST_LINES], "and more"]


def _explain(where: _Where, one: Content, other: Content) -> Iterator[str]:
    formats = (
        # An archive within an archive is left as bytes, which bounds the depth.
        (lambda content: not where and archive.is_archive(content), _archives),
        (lambda content: not where and wheel.is_zip(content), _wheels),
        (cubin.is_cubin, _cubins),
        (elf.is_elf, _host_files),
        (fatbin.is_fatbin, _images),
        (ptx.is_ptx, _ptx_texts),
    )
    lines: list[str] = []
    try:
        if compare := next((each for is_it, each in formats if is_it(one) and is_it(other)), None):
            lines += islice(compare(where, one, other), MOST_LINES + 1)
    except DamagedError as error:
        yield _line(where, error.cause)
    quote = quote_text if is_text(one) and is_text(other) else quote_bytes
    yield from lines or [_line(where, quote(one, other))]


def _archives(where: _Where, one: Content, other: Content) -> Iterator[str]:
    before, after = (
        _named(archive.members(each), lambda member: f"member {member.name}")
        for each in (one, other)
    )
    yield from _unmatched(where, before, after)
    if before.keys() == after.keys() and list(before) != list(after):
        yield _line(where, "the members are in another order")
    for name, old, new in _matched(before, after):
        if not same(old.content, new.content):
            yield from _explain((*where, name), old.content, new.content)
        elif old.header[16:48] != new.header[16:48]:
            was, now = (b" ".join(m.header[16:48].split()).decode("latin-1") for m in (old, new))
            description = f"same bytes, another time, owner or mode: {was!r}, and now {now!r}"
            yield _line((*where, name), description)


def _wheels(where: _Where, one: Content, other: Content) -> Iterator[str]:
    before, after = (_named(wheel.binaries(each), lambda file: file.name) for each in (one, other))
    yield from _unmatched(where, before, after)
    for name, old, new in _matched(before, after):
        if not same(old.content, new.content):
            yield from _explain((*where, name), old.content, new.content)


def _host_files(where: _Where, one: Content, other: Content) -> Iterator[str]:
    on_device = list(islice(_images(where, one, other), MOST_LINES))
    yield from on_device
    holders = {image.section for image in images_in(one)} if on_device else set()
    yield from _sections(where, elf.Elf(one), elf.Elf(other), holders, bool(on_device))


def _images(where: _Where, one: Content, other: Content) -> Iterator[str]:
    def name(image: Image) -> str:
        return f"section {image.section}, {image.kind}" if image.section else image.kind

    before, after = (
        _named(images_in(each), lambda image: f"{name(image)} for {image.arch}")
        for each in (one, other)
    )
    yield from _unmatched(where, before, after)
    for label, old, new in _matched(before, after):
        if not same(was := old.content(), now := new.content()):
            yield from _explain((*where, label), was, now)


def _cubins(where: _Where, one: Content, other: Content) -> Iterator[str]:
    before, after = cubin.read_cubin(one), cubin.read_cubin(other)
    if before.arch != after.arch:
        yield _line(where, f"it was for {before.arch}, and is now for {after.arch}")
        return
    if not where or str(before.arch) not in where[-1]:
        where = (*where, str(before.arch))
    if in_kernels := list(_kernels(where, before, after, _machine_code)):
        yield from in_kernels
    else:
        yield from _sections(where, elf.Elf(one), elf.Elf(other), set(), False)


def _ptx_texts(where: _Where, one: Content, other: Content) -> Iterator[str]:
    def in_ptx(old: Kernel, new: Kernel) -> str:
        return f"other PTX: its {quote_text(old.code, new.code)}"

    in_kernels = list(_kernels(where, ptx.read_ptx(one), ptx.read_ptx(other), in_ptx))
    yield from in_kernels or [_line(where, f"same kernels, but {quote_text(one, other)}")]


def _kernels(
    where: _Where, one: Module, other: Module, describe: Callable[[Kernel, Kernel], str]
) -> Iterator[str]:
    # Matched by demangled name: a symbol with internal linkage holds a hash of the source's path.
    names = demangled(kernel.symbol for module in (one, other) for kernel in module.kernels)
    before, after = (
        _named(module.kernels, lambda kernel: f"kernel {names[kernel.symbol][:_LONGEST_NAME]}")
        for module in (one, other)
    )
    yield from _unmatched(where, before, after)
    for name, old, new in _matched(before, after):
        if (old.code, old.constants) != (new.code, new.constants):
            yield _line((*where, name), describe(old, new))


def _machine_code(old: Kernel, new: Kernel) -> str:
    if old.code == new.code:
        return f"same machine code, other constants: {quote_bytes(old.constants, new.constants)}"
    address = first_offset(old.code, new.code) // INSTRUCTION_BYTES * INSTRUCTION_BYTES
    figures = {
        "bytes of code": (len(old.code), len(new.code)),
        "registers": (old.registers, new.registers),
        "bytes of stack": (old.stack_bytes, new.stack_bytes),
    }
    changes = [f"; {a} {what}, and now {b}" for what, (a, b) in figures.items() if a != b]
    return f"other machine code from address {address:#06x}{''.join(changes)}"


def _sections(
    where: _Where, one: elf.Elf, other: elf.Elf, explained: set[str], has_cause: bool
) -> Iterator[str]:
    before, after = (
        _named(each.sections, lambda section: f"section {_MODULE_ID.sub('', section.name)}")
        for each in (one, other)
    )
    yield from _unmatched(where, before, after)
    changed = [
        (name, old, new)
        for name, old, new in _matched(before, after)
        if old.name not in explained and not same(one.unread(old), other.unread(new))
    ]
    same_code = not (
        has_cause
        or before.keys() != after.keys()
        or any(old.flags & _EXECUTABLE for _, old, _ in changed)
    )
    causes = [each for each in changed if not each[1].name.startswith(_DERIVED_SECTIONS)]
    for name, old, new in causes if causes or has_cause else changed:
        description = quote_bytes(one.unread(old), other.unread(new))
        if old.flags & _EXECUTABLE:
            description = f"other machine code, {description}"
        yield _line(
            (*where, name), f"same machine code, {description}" if same_code else description
        )


def _named(parts: Iterable[_Part], name: Callable[[_Part], str]) -> dict[str, _Part]:
    """Names may repeat, so the later ones are numbered."""
    seen, named = Counter[str](), {}
    for part in parts:
        seen[label := name(part)] += 1
        named[label if seen[label] == 1 else f"{label} (number {seen[label]})"] = part
    return named


def _matched(one: dict[str, _Part], other: dict[str, _Part]) -> Iterator[tuple[str, _Part, _Part]]:
    return ((name, part, other[name]) for name, part in one.items() if name in other)


def _unmatched(where: _Where, one: dict[str, _Part], other: dict[str, _Part]) -> Iterator[str]:
    for own, others, side in ((one, other, "original"), (other, one, "rebuild")):
        for name in sorted(own.keys() - others.keys()):
            yield _line((*where, name), f"only the {side} has it")


def _line(where: _Where, description: str) -> str:
    return f"{', '.join(where)}: {description}" if where else description
