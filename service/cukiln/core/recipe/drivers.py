"""Which build system drives a recipe, and the packages that it needs."""

import re
from typing import Any

from cukiln.core.problems import RefusedError
from cukiln.core.recipe.build_systems import Bazel, CMake, Command, Driver, Make, Meson
from cukiln.core.recipe.schema import Recipe
from cukiln.core.recipe.wheel import Wheel

TABLES: dict[str, type[Driver]] = {
    "make": Make,
    "cmake": CMake,
    "bazel": Bazel,
    "meson": Meson,
    "command": Command,
    "wheel": Wheel,
}
BAZEL = "bazel=6.5"
"""The last release that starts without fetching modules."""
CURAND = "libcurand-dev"
"""clang includes one of its headers in every CUDA compile."""


def driver_of(recipe: Recipe) -> tuple[str, Driver] | None:
    named = [(name, table) for name in TABLES if (table := getattr(recipe, name)) is not None]
    if len(named) > 1 and named[1][0] != "wheel":
        raise RefusedError(
            "bad-recipe",
            f"The recipe has both [{named[0][0]}] and [{named[1][0]}].",
            "Keep one; a [command] can run several build systems.",
        )
    return named[0] if named else None


def has_driver(recipe: Recipe) -> bool:
    return driver_of(recipe) is not None


def with_driver(recipe: Recipe, system: str, **keys: Any) -> Recipe:
    """The recipe with this build system and these keys. It keeps what else its table said."""
    model = TABLES[system]
    before = found[1].model_dump(exclude_defaults=True) if (found := driver_of(recipe)) else {}
    kept = {key: value for key, value in before.items() if key in model.model_fields}
    return recipe.model_copy(update=dict.fromkeys(TABLES) | {system: model(**kept | keys)})


def driver_packages(recipe: Recipe) -> tuple[str, ...]:
    tools = {"bazel": BAZEL} if recipe.bazel else {}
    tools |= {"meson": "meson", "pkg-config": "pkg-config"} if recipe.meson else {}
    return tuple(spec for name, spec in tools.items() if not _lists(recipe, name))


def uses_clang(recipe: Recipe) -> bool:
    return has_driver(recipe) and _lists(recipe, r"clang(xx)?(_linux-64|-\d+)?")


def _lists(recipe: Recipe, name: str) -> bool:
    return any(re.match(rf"{name}(?![\w-])", package) for package in recipe.packages)
