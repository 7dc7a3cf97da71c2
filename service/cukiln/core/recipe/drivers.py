"""Which build system drives a recipe: the one that it names, or the one in the sources."""

import re

from cukiln.core.build_files import build_system_of
from cukiln.core.problems import RefusedError
from cukiln.core.recipe.build_systems import Bazel, CMake, Driver, Make
from cukiln.core.recipe.schema import Recipe
from cukiln.core.tree import Tree

BAZEL = "bazel=6.5"
"""The last release that starts without fetching modules."""


def driver_of(recipe: Recipe) -> tuple[str, Driver] | None:
    tables = {
        "make": recipe.make,
        "cmake": recipe.cmake,
        "bazel": recipe.bazel,
        "command": recipe.command,
    }
    named = [(name, table) for name, table in tables.items() if table is not None]
    if len(named) > 1:
        raise RefusedError(
            "bad-recipe",
            f"The recipe has both [{named[0][0]}] and [{named[1][0]}].",
            "Keep one; a [command] can run several build systems.",
        )
    return named[0] if named else None


def has_driver(recipe: Recipe) -> bool:
    return driver_of(recipe) is not None


def with_detected_driver(recipe: Recipe, tree: Tree) -> Recipe:
    """The recipe as it is, if the sources hold no build system."""
    name = build_system_of(tree.file_at)
    tables = {"make": Make, "cmake": CMake, "bazel": Bazel}
    return recipe.model_copy(update={name: tables[name]()}) if name else recipe


def driver_packages(recipe: Recipe) -> tuple[str, ...]:
    has_own = any(re.match(r"bazel(?![\w-])", package) for package in recipe.packages)
    return (BAZEL,) if recipe.bazel and not has_own else ()
