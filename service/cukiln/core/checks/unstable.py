"""Options that make a build's bytes depend on the run or the machine, whatever the sandbox does."""

import re
from collections.abc import Iterable, Iterator

from cukiln.core.compilers.gcc import NATIVE_CPU
from cukiln.core.problems import UNSTABLE_BYTES, Problem
from cukiln.core.request import Request

_SEEDED = r"-flto(?:=\w+)?|--coverage|-ftest-coverage|-fprofile-(?:arcs|generate)"
_NATIVE = NATIVE_CPU.pattern
_BUILD_ID = r"--build-id=uuid"
_OPTION = re.compile(rf"(?:{_SEEDED}|{_NATIVE}|{_BUILD_ID})(?![\w-])")


def unstable_options(commands: Iterable[str]) -> set[str]:
    """Includes LTO and coverage options, though those are harmless if the sandbox seeds gcc."""
    return {
        found[0]
        for command in commands
        for found in _OPTION.finditer(command)
        if not re.match(r"[\w-]", command[max(found.start() - 1, 0) : found.start()])
        and not (re.match(_SEEDED, found[0]) and "-frandom-seed=" in command)
    }


def options_of_kernels(request: Request) -> set[str]:
    """Only host code is affected."""
    return unstable_options(
        " ".join([*table.nvcc, *rule, *table.link])
        for table in request.recipe.kernels.values()
        if {"object", "archive", "shared"}.intersection(table.outputs)
        for rule in ((), *(each.nvcc for each in table.files))
    )


def warnings(request: Request, options: set[str], *, takes_seed: bool) -> Iterator[Problem]:
    """`takes_seed` is false for a host or an image whose gcc reads none of our specs."""
    own_seed = "Give gcc -frandom-seed=TEXT, with a different text for each object"
    causes = {
        _NATIVE: (
            "host code depends on the processor of the worker that compiles it, and may not run "
            "on another",
            "Name a processor, as in -march=x86-64-v3.",
        ),
        _BUILD_ID: ("the linker writes a random id on every run", "Use --build-id=sha1."),
    }
    if not request.traits.seeds_gcc:
        causes[_SEEDED] = (
            f"gcc writes a random seed into objects, and sandbox version {request.sandbox} does "
            "not give it a fixed one",
            f"{own_seed}, or remove `sandbox` from the recipe.",
        )
    elif not takes_seed:
        causes[_SEEDED] = (
            f"gcc writes a random seed into objects, and the gcc of {request.toolchain_name} "
            "could not be given a fixed one",
            f"{own_seed}, or choose a conda toolchain.",
        )
    for form, (effect, remedy) in causes.items():
        if used := sorted(option for option in options if re.fullmatch(form, option)):
            message = f"A rebuild may give other bytes: with {' and '.join(used)}, {effect}."
            yield Problem("warning", UNSTABLE_BYTES, message, remedy)
