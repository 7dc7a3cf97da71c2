"""The archs of an nvcc command: which it builds, and the same command for others."""

import re
from collections.abc import Sequence

from cukiln.core.compilers.nvcc import NvccCall
from cukiln.core.toolchains.arch import Arch, arch_named

ARCH_OPTIONS = ("arch", "code", "gencode")
_ARCH = re.compile(r"(sm|compute|lto)_(\d{2,3})([af]?)")
_MAKES_PTX = frozenset(("ptx", "optix-ir"))
_TAKES_ONE_ARCH = _MAKES_PTX | {"cubin", "ltoir", "E"}


def archs_of(call: NvccCall, supported: Sequence[str]) -> tuple[str, ...]:
    """`supported` is the toolchain's list. The PTX that a plain -arch adds is not counted."""
    plain = [arch for arch in sorted(map(arch_named, supported)) if not arch.suffix]
    found = _named(call, plain)
    if plain and (not found or asks_for_native(call)):
        found |= {Arch(52) if Arch(52) in plain else plain[0]}
    if not _MAKES_PTX.isdisjoint(call.options):
        found = {arch.ptx for arch in found}
    return tuple(map(str, sorted(found)))


def asks_for_native(call: NvccCall) -> bool:
    return call.last("arch") == "native"


def with_archs(call: NvccCall, archs: Sequence[Arch]) -> list[str]:
    """The command's words, with these archs in place of its own."""
    dropped, codes = list(ARCH_OPTIONS), list(archs)
    if not _TAKES_ONE_ARCH.isdisjoint(call.options):
        # A project that makes one cubin for each arch keeps those that were asked for.
        own = {arch.number for arch in _named(call, [])}
        one = next((arch for arch in archs if arch.number in own), archs[0])
        codes = [one.real if "cubin" in call.options else one.ptx]
    options = [arch.gencode for arch in codes]
    has_lto = "dlto" in call.options or "lto" in call.options
    names_lto = any("lto_" in value for name in dropped for value in call.options.get(name, ()))
    if (has_lto or names_lto) and "cubin" not in call.options and not call.links:
        # Beside -gencode, a compile must ask for LTO with code=lto_80 and not with -dlto.
        dropped += ["dlto", "lto"]
        targets = dict.fromkeys(arch.target for arch in codes)
        options = [arch.gencode for arch in codes if arch.virtual and "ltoir" not in call.options]
        if _MAKES_PTX.isdisjoint(call.options):
            options += [f"-gencode=arch=compute_{each},code=lto_{each}" for each in targets]
    elif names_lto and not has_lto:
        options.append("-dlto")
    return [*options, *call.without(*dropped)]


def _named(call: NvccCall, plain: Sequence[Arch]) -> set[Arch]:
    named = [spec.partition("code=")[2] for spec in call.options.get("gencode", [])]
    named += call.options.get("code") or call.options.get("arch", [])[-1:]
    found: set[Arch] = set()
    for word in re.findall(r"[\w-]+", " ".join(named)):
        if word.startswith("all"):
            found |= {arch for arch in plain if word == "all" or arch.number % 10 == 0}
        elif named_arch := _ARCH.fullmatch(word):
            found.add(Arch(int(named_arch[2]), named_arch[3], virtual=named_arch[1] != "sm"))
    return found
