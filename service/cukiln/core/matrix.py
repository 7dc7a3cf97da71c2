"""Which builds a request with several toolchains, Pythons or torches stands for."""

import math
from itertools import product

from cukiln.core.limits import MAX_MATRIX_BUILDS
from cukiln.core.problems import Problem, RefusedError
from cukiln.core.recipe.schema import Recipe
from cukiln.core.request import AskedWheel, BuildRequest, Combination
from cukiln.core.sources.project_files import ProjectFiles
from cukiln.core.toolchains.choice import toolchains_in
from cukiln.core.wheels import pinning
from cukiln.core.wheels.completion import UNSUPPORTED_PYTHON, uses_torch
from cukiln.core.wheels.project import PythonProject

CANNOT_EXIST = (
    *("arch-not-in-toolchain", UNSUPPORTED_PYTHON, pinning.NO_PYTHON),
    *(pinning.NO_WHEEL, pinning.NO_TORCH, pinning.WRONG_CUDA),
)
"""A combination that is refused with one of these codes is skipped."""
SKIPPED = "combination-skipped"


def combinations(
    asked: BuildRequest, recipe: Recipe, files: ProjectFiles
) -> tuple[Combination, ...]:
    """At least one. Each names only what the request or the recipe lists."""
    axes = {"toolchain": toolchains_in(asked.toolchain or recipe.toolchain)}
    if table := recipe.wheel:
        wanted = asked.wheel or AskedWheel()
        torches = wanted.torch or table.torch
        axes["torch"] = list(torches) if uses_torch(table, PythonProject(files)) else []
        axes["python"] = list(wanted.python or table.python)
    axes = {name: values for name, values in axes.items() if values}
    if (count := math.prod(map(len, axes.values()))) > MAX_MATRIX_BUILDS:
        cause = f"The matrix has {count:,} builds, and the limit is {MAX_MATRIX_BUILDS}."
        raise RefusedError("matrix-too-large", cause, "Split the request.")
    choices = (dict(zip(axes, each, strict=True)) for each in product(*axes.values()))
    return tuple(Combination(**each) for each in choices)


def narrowed(asked: BuildRequest, combination: Combination) -> BuildRequest:
    changes: dict[str, object] = {"toolchain": combination.toolchain}
    versions = {"python": combination.python, "torch": combination.torch}
    if named := {name: (version,) for name, version in versions.items() if version}:
        changes["wheel"] = (asked.wheel or AskedWheel()).model_copy(update=named)
    return asked.model_copy(update=changes)


def skipped(combination: Combination, error: RefusedError) -> Problem:
    """Raises the error unless it means that the combination cannot exist."""
    if error.code not in CANNOT_EXIST:
        raise error
    message = f"{combination.label} is skipped. {error.cause}"
    return Problem("warning", SKIPPED, message, error.remedy)


def repeated(combination: Combination, first: Combination) -> Problem:
    message = (
        f"{combination.label} is skipped. Its files would have the same names as those of "
        f"{first.label}."
    )
    return Problem(
        "warning",
        SKIPPED,
        message,
        "Name each toolchain, and each minor version of torch, only once.",
    )


def nothing_left(skips: list[Problem]) -> RefusedError:
    reasons = "\n".join(problem.message for problem in skips)
    return RefusedError(
        "empty-matrix", f"No combination of the matrix can be built:\n{reasons}", skips[0].remedy
    )
