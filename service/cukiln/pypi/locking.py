"""Pins the Python environments of a recipe's [wheel], for its cukiln.lock."""

from collections.abc import Callable

from cukiln import catalog
from cukiln.core import matrix
from cukiln.core.problems import Problem, RefusedError
from cukiln.core.recipe.schema import Recipe
from cukiln.core.request import BuildRequest
from cukiln.core.sources.project_files import ProjectFiles
from cukiln.core.toolchains.lock import PythonEnvironment
from cukiln.core.wheels.completion import complete_wheel
from cukiln.core.wheels.pinning import query_for
from cukiln.pypi.resolve import resolve_environment
from cukiln.settings import Settings


def pin_environments(
    recipe: Recipe, files: ProjectFiles, settings: Settings, notify: Callable[[str], None]
) -> list[PythonEnvironment]:
    assert recipe.wheel
    pinned, skips = list[PythonEnvironment](), list[Problem]()
    for combination in matrix.combinations(BuildRequest(), recipe, files):
        asked = matrix.narrowed(BuildRequest(), combination)
        toolchain = asked.toolchain and catalog.find_toolchain(asked.toolchain, (), (), None).name
        try:
            table = recipe.wheel.model_copy(update=complete_wheel(recipe.wheel, asked, files)[0])
            environment = resolve_environment(query_for(table, toolchain), settings)
        except RefusedError as error:
            skips.append(matrix.skipped(combination, error))
            continue
        pinned += [] if environment in pinned else [environment]
    if not pinned:
        raise matrix.nothing_left(skips)
    for skip in skips:
        notify(skip.message)
    return pinned
