"""Whether a request took effect in a build system that is free to ignore it."""

import re
from collections.abc import Callable, Iterator

from cukiln.core import flags
from cukiln.core.arch import Arch, arch_named
from cukiln.core.drivers.record import DriverRecord
from cukiln.core.problems import Problem
from cukiln.core.request import Request

_READ_BY_TOOLS = re.compile(r"(CMAKE|CUDA|NVCC|TORCH|BUILD)_|\w*FLAGS$|MAX_JOBS$")
_ARCH_REMEDIES = {
    "make": "Under [make], name the Makefile's own variable for the archs and how it spells them: "
    'archs = { variable = "NAME", spelling = "sm" } for sm_80, "number" for 80, "gencode" for '
    "whole -gencode options. Or ask for the archs that the Makefile builds.",
    "cmake": "The project overrules CMAKE_CUDA_ARCHITECTURES. Name the variable that it does read "
    "in `archs` of [cmake], or ask for the archs that it builds.",
}


def absent_archs(
    request: Request, system: str, step: str, record: DriverRecord
) -> Iterator[Problem]:
    built = sorted(map(arch_named, record.archs))
    if request.archs and not built and not record.compiles and request.recipe.flags:
        # A flag may well turn the whole GPU backend off.
        cause = f"{step} compiled no GPU code, so the archs had no effect on it."
        yield Problem("warning", "no-gpu-code", cause, "Check its flags.", step)
        return
    is_all_ptx = all(arch.virtual for arch in built)
    absent = []
    for arch in request.parsed_archs:
        wanted = arch.ptx if is_all_ptx else arch
        specific = Arch(wanted.number, "a", wanted.virtual)
        if wanted in built:
            continue
        if arch.suffix or specific not in built:
            absent.append(arch)
            continue
        cause = f"The request says {arch}, and the project built {specific} in its place."
        yield Problem("warning", "arch-needs-suffix", cause, f"Ask for {specific.target}.", step)
    if absent:
        yield Problem(
            "error",
            "arch-not-built",
            f"The request asks for {', '.join(request.archs)}, but what {step} built holds "
            f"{', '.join(map(str, built)) or 'no GPU code'}: "
            f"{', '.join(map(str, absent))} is missing.",
            _ARCH_REMEDIES.get(system)
            or f"Say where the project takes its archs in `archs` of [{system}].",
            step,
        )


def undefined_macros(request: Request, variant: str, record: DriverRecord) -> Iterator[Problem]:
    declared = request.recipe.flags
    for name, value in flags.changed_flags(request.variants[variant], declared).items():
        macro = flags.macro_of(name, declared)
        if macro and value is not False and macro not in record.macros:
            yield Problem(
                "warning",
                "flag-reached-no-compile",
                f"The flag {name} reached no compile: no nvcc call had -D{macro}.",
                "Set `defines` in the recipe to a variable that the project hands to nvcc.",
            )
        elif macro and value is False and macro in record.macros:
            yield Problem(
                "warning",
                "flag-reached-no-compile",
                f"The flag {name} is off, but the project itself passes -D{macro} to nvcc.",
                "Set `defines` in the recipe to the variable that holds that option.",
            )


def unread_variables(
    request: Request, build_files: Callable[[], Iterator[bytes]]
) -> Iterator[Problem]:
    declared = request.recipe.flags
    changed = {
        name: declared[name]
        for variant in request.variants.values()
        for name in flags.changed_flags(variant, declared)
        if name in declared and not flags.macro_of(name, declared)
    }
    for name, flag in changed.items():
        words = list(filter(None, (flag.variable, flag.env)))
        if not words or flag.implies or any(map(_READ_BY_TOOLS.match, words)):
            continue
        # A build file may put the name together, as in USE_${backend}.
        stems = [word[: at.end()] for word in words for at in re.finditer("_", word)]
        forms = [*(rf"{word}\b" for word in words), *(rf"{stem}[$%{{]" for stem in stems)]
        mention = re.compile(rf"\b({'|'.join(forms)})".encode())
        if not any(map(mention.search, build_files())):
            yield Problem(
                "warning",
                "flag-reached-no-compile",
                f"The flag {name} reached no compile: no build file mentions {words[0]}.",
                "Check the spelling of that variable in the recipe.",
            )
