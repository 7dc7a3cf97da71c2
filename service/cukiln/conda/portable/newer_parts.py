"""The part of libstdc++ that old systems lack, as an archive that goes into each output.

It is cut from gcc's libstdc++.a. There, old and new symbols share objects, and a second copy of an
old one would come with a second state: its own std::cout, terminate handler or locale. So the old
definitions are struck out, and whatever used them takes them from the system's library.
"""

import struct
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from cukiln.binaries.archive import members
from cukiln.binaries.elf import Elf
from cukiln.conda.portable.tools import run_tool

_SYMBOL = struct.Struct("<IBBHQQ")
_LOCAL, _GLOBAL = 0, 1
_HIDDEN = 2
_STARTS_STREAMS = "_ZSt21ios_base_library_initv"
# Since gcc 13 the library starts std::cout itself, and <iostream> only names this function. An old
# library waits to be asked. 90 is libstdc++'s own priority, ahead of any that a program may use.
_STREAMS = """\
#include <ios>
namespace std { __attribute__((visibility("hidden"))) void ios_base_library_init() {} }
static std::ios_base::Init streams __attribute__((init_priority(90)));
"""


class _Object(NamedTuple):
    content: bytes
    defines: set[str]
    uses: set[str]


def make_archive(
    folder: Path, whole: Path, old: Collection[str], new: set[str], archive: Path, scratch: Path
) -> set[str]:
    """`old` and `new` are the shared library's symbols that old systems have, and lack.
    Returns those of `new` that are newer than this gcc too."""
    run_tool(folder, "objcopy", "--strip-debug", whole, "whole.a", at=scratch)
    found = members((scratch / "whole.a").read_bytes())
    struck = {*old, _STARTS_STREAMS}
    objects = [_without(member.content[:], struck, new) for member in found]
    names = []
    for number in sorted(_needed_for(new, objects)):
        names.append(f"{number}-{found[number].name}")
        (scratch / names[-1]).write_bytes(objects[number].content)
    (scratch / "streams.cc").write_text(_STREAMS)
    run_tool(folder, "g++", "-O2", "-fPIC", "-w", "-c", "streams.cc", at=scratch)
    run_tool(folder, "ar", "qcsD", archive, "streams.o", *names, at=scratch)
    # What it only uses is a weak reference, to a hook that a program may define.
    return new.difference({_STARTS_STREAMS}, *(each.defines | each.uses for each in objects))


def _without(content: bytes, struck: Collection[str], new: Collection[str]) -> _Object:
    """objcopy can hide a definition, but cannot turn it into a reference."""
    elf, edited = Elf(content), bytearray(content)
    defines, uses = set[str](), set[str]()
    table = elf.section(".symtab")
    for number, symbol in enumerate(elf.symbols):
        assert table
        at = table.offset + number * _SYMBOL.size
        name, info, other, *place = _SYMBOL.unpack_from(content, at)
        if info >> 4 == _LOCAL:
            continue
        if not symbol.section:
            uses.add(symbol.name)
        elif symbol.name in struck:
            _SYMBOL.pack_into(edited, at, name, _GLOBAL << 4 | symbol.kind, 0, 0, 0, 0)
        else:
            defines.add(symbol.name)
            # What the shared library keeps to itself, an output must not export either.
            if info >> 4 == _GLOBAL and symbol.name not in new:
                other = _HIDDEN
            _SYMBOL.pack_into(edited, at, name, info, other, *place)
    return _Object(bytes(edited), defines, uses)


def _needed_for(symbols: Collection[str], objects: list[_Object]) -> Iterator[int]:
    homes = {name: at for at in reversed(range(len(objects))) for name in objects[at].defines}
    wanted, seen = list(symbols), set[int]()
    while wanted:
        if (at := homes.get(wanted.pop())) is not None and at not in seen:
            seen.add(at)
            wanted += objects[at].uses
            yield at
