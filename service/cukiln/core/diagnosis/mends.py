"""How each open choice of a request is changed after a failure, and what the user is told."""

from collections.abc import Callable
from typing import NamedTuple

from cukiln.core.diagnosis.evidence import Amendment
from cukiln.core.problems import Problem
from cukiln.core.recipe.drivers import driver_of, with_driver
from cukiln.core.recipe.schema import Recipe
from cukiln.core.request import Choice, Request

_MOST_FOLDERS = 8
_MOST_KEEP_RETRIES = 8
_PASS_THE_OPTION = "Pass that option yourself to skip the failed first attempt."


class _Fix(NamedTuple):
    change: Callable[[Recipe, Amendment], Recipe]
    code: str
    outcome: str
    remedy: str


def _set_variable(recipe: Recipe, amendment: Amendment) -> Recipe:
    variable, _, value = amendment.value.partition("=")
    if (driver := driver_of(recipe)) is None:
        return recipe
    return with_driver(recipe, driver[0], variables={variable: value} | driver[1].variables)


def _add_folder(recipe: Recipe, amendment: Amendment) -> Recipe:
    if (driver := driver_of(recipe)) is None:
        return recipe
    return with_driver(recipe, driver[0], empty_folders=(*driver[1].empty_folders, amendment.value))


def _keep_files(recipe: Recipe, amendment: Amendment) -> Recipe:
    return recipe.model_copy(update={"keep": tuple(sorted({*recipe.keep, *amendment.files}))})


_FIXES: dict[Choice, _Fix] = {
    "toolchain": _Fix(
        lambda recipe, _: recipe,
        "toolchain-changed",
        "It is built with {} instead.",
        "To use another toolchain, name it with --toolchain.",
    ),
    "build-system": _Fix(
        lambda recipe, it: with_driver(recipe, it.value),
        "build-system-changed",
        "It is built with {} instead.",
        "Name it with --build-system to skip the failed first attempt.",
    ),
    "generator": _Fix(
        lambda recipe, it: with_driver(recipe, "cmake", generator=it.value),
        "generator-changed",
        "CMake now builds it with {} instead.",
        'Set generator = "make" in [cmake] of cukiln.toml to skip the failed first attempt.',
    ),
    "linkage": _Fix(
        _set_variable,
        "linkage-changed",
        "It is built with --set {}, so it needs that shared library wherever it runs.",
        _PASS_THE_OPTION,
    ),
    "programs-folder": _Fix(
        _set_variable, "programs-moved", "It is built with --set {}.", _PASS_THE_OPTION
    ),
    "paths": _Fix(
        lambda recipe, it: recipe.model_copy(update={"paths": dict(it.paths)}),
        "path-mapped",
        "The toolchain's version is used instead.",
        "Add the mapping to [paths] in cukiln.toml to skip the failed first attempt.",
    ),
    "arch-spelling": _Fix(
        lambda recipe, it: with_driver(recipe, "cmake", archs={"variable": it.value}),
        "arch-respelled",
        "{} is now given as a bare number.",
        'Set archs = { variable = "CMAKE_CUDA_ARCHITECTURES" } in [cmake] of cukiln.toml to skip '
        "the failed first attempt.",
    ),
    "empty-folders": _Fix(
        _add_folder,
        "folder-added",
        "The build now starts with an empty {}/.",
        "Add it to `empty_folders` in cukiln.toml to skip the failed first attempt.",
    ),
    "keep": _Fix(
        _keep_files,
        "shipped-file-kept",
        "That copy is used as it is, and may be out of date.",
        "Add it to `keep` in cukiln.toml to skip the failed first attempt, or set keep = [] to "
        "make the build fail instead.",
    ),
}


def mended(request: Request, amendment: Amendment) -> Request:
    """Applies the amendment and closes its choice, so that no later one can undo it."""
    choice, fix = amendment.choice, _FIXES[amendment.choice]
    recipe = fix.change(request.recipe, amendment)
    message = f"{amendment.reason} {fix.outcome.format(amendment.value)}"
    # These two choices stay open, since the retry may get further and miss another folder, or
    # reach another rule that cannot run.
    folders = driver[1].empty_folders if (driver := driver_of(recipe)) else ()
    stays_open = choice == "empty-folders" and 0 < len(set(folders)) == len(folders) < _MOST_FOLDERS
    tries = sum(each.code == fix.code for each in request.warnings) + 1
    stays_open |= choice == "keep" and recipe != request.recipe and tries < _MOST_KEEP_RETRIES
    changes = {
        "recipe": recipe,
        "open_choices": tuple(c for c in request.open_choices if c != choice or stays_open),
        "warnings": (*request.warnings, Problem("warning", fix.code, message, fix.remedy)),
        "other_build_systems": () if choice == "build-system" else request.other_build_systems,
    }
    return request.model_copy(update=changes)
