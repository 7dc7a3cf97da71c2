"""Libraries to link against in place of gcc's runtimes. They offer only what old systems have."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from cukiln.conda.portable.tools import run_tool
from cukiln.core.toolchains.baseline import is_too_new, numbers_of

_KINDS = {
    "FUNC": (".text", "function"),
    "IFUNC": (".text", "function"),
    "OBJECT": (".bss", "object"),
    "TLS": ('.section .tbss,"awT",@nobits', "tls_object"),
}


class Export(NamedTuple):
    name: str
    version: str
    kind: str
    size: int


def exports_of(folder: Path, library: Path) -> list[Export]:
    table = run_tool(folder, "readelf", "--dyn-syms", "--wide", library, at=folder)
    rows = (row for row in map(str.split, table.splitlines()) if len(row) == 8)
    return sorted(
        Export(symbol.partition("@")[0], symbol.rpartition("@")[2], kind, int(size, 0))
        for _, _, size, kind, _, _, section, symbol in rows
        if section.isdigit() and "@" in symbol
    )


def newest_versions(exports: Iterable[Export]) -> dict[str, str]:
    in_order = sorted(exports, key=lambda each: numbers_of(each.version))
    return {each.name: each.version for each in in_order}


def old_versions(exports: Iterable[Export]) -> dict[str, str]:
    """Of the symbols that an old system has."""
    return newest_versions(each for each in exports if not is_too_new(each.version))


def make_stub(
    folder: Path, exports: Sequence[Export], defaults: Mapping[str, str], stub: Path, scratch: Path
) -> None:
    """A new reference is bound only to the versions in `defaults`. The other exports are there
    for the shared libraries of packages, which ask for them by version."""
    lines = []
    by_version = defaultdict[str, list[str]](list)
    for number, (name, version, kind, size) in enumerate(exports):
        section, type_ = _KINDS[kind]
        label, at = f"stub{number}", "@@" if defaults.get(name) == version else "@"
        # A program that copies an object takes its size and alignment from here.
        room = ".byte 0" if type_ == "function" else f".zero {size}"
        lines += [section, ".balign 32", f".globl {label}", f".type {label},@{type_}"]
        lines += [f"{label}: {room}", f".size {label},.-{label}"]
        lines.append(f".symver {label},{name}{at}{version},remove")
        by_version[version].append(name)
    (scratch / "stub.s").write_text("\n".join(lines) + "\n")
    (scratch / "stub.map").write_text("".join(f"{each} {{}};\n" for each in sorted(by_version)))
    run_tool(folder, "as", "--noexecstack", "stub.s", "-o", "stub.o", at=scratch)
    options = ("-shared", "-s", "-soname", stub.name, "--version-script=stub.map")
    run_tool(folder, "ld", *options, "stub.o", "-o", stub, at=scratch)
