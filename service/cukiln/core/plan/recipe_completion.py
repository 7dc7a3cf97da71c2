"""Completes a recipe with the request's own options and with what the sources show.

All that is decided here is written into the recipe, which the stored request holds. So a later
release may decide otherwise for new builds, and still rebuild an old one as it was.
"""

import glob
import re
from typing import Any, NamedTuple

from cukiln.core import sandbox
from cukiln.core.plan.bazel_stand_ins import STAND_INS
from cukiln.core.plan.drivers import require_folder
from cukiln.core.problems import Problem, RefusedError
from cukiln.core.recipe.build_systems import Bazel, Command, Driver
from cukiln.core.recipe.drivers import driver_of, uses_clang, with_driver
from cukiln.core.recipe.schema import Recipe, loose_kernels
from cukiln.core.recipe.wheel import Wheel
from cukiln.core.request import BuildRequest
from cukiln.core.sources.build_files import BUILD_FILES
from cukiln.core.sources.file_names import RECIPE_FILE
from cukiln.core.sources.project_files import ProjectFiles
from cukiln.core.wheels.completion import complete_wheel
from cukiln.core.wording import some

_MOST_NAMED = 5


class Completed(NamedTuple):
    recipe: Recipe
    other_systems: tuple[str, ...] = ()
    """Where the build system was guessed, those that the project has too."""
    warnings: tuple[Problem, ...] = ()


def complete(recipe: Recipe, asked: BuildRequest, files: ProjectFiles) -> Completed:
    """`files.folder` is the request's folder."""
    found = driver_of(recipe)
    require_folder(files.tree, files.folder, "--folder")
    added = {
        "packages": (*recipe.packages, *asked.packages),
        "with_libraries": recipe.with_libraries or asked.with_libraries,
    }
    recipe = recipe.model_copy(update=added)
    seen = files.build_systems()
    is_guess = not (found or recipe.kernels or asked.build_system)
    system = asked.build_system or (found[0] if found else seen[0] if seen and is_guess else None)
    if found and found[0] != system:
        raise RefusedError(
            "bad-request",
            f"The request asks for {system}, and the recipe has a [{found[0]}] table.",
            "Leave --build-system out, or change the recipe.",
        )
    warnings = _unread_recipe(asked, files)
    if system is None:
        _refuse_driver_options(asked, recipe, files)
        if recipe.kernels:
            return Completed(recipe)
        warnings += _unrun_setup(files) or _unrun_builds(files)
        return Completed(_with_loose_kernels(recipe, files), (), warnings)
    recipe = with_driver(recipe, system)
    table: Driver = getattr(recipe, system)
    keys = _asked_keys(table, asked) | _keys_from_sources(recipe, table, files)
    if isinstance(table, Wheel):
        more, wheel_warnings = complete_wheel(table, asked, files)
        keys, warnings = keys | more, (*warnings, *wheel_warnings)
    others = tuple(name for name in seen if name != system) if is_guess else ()
    return Completed(with_driver(recipe, system, **keys), others, warnings)


def _asked_keys(table: Driver, asked: BuildRequest) -> dict[str, Any]:
    if asked.targets and isinstance(table, Command):
        cause = "--target names a build system's target, and the recipe runs a [command]."
        raise RefusedError("bad-request", cause, "Change the command's `run`.")
    keys = {
        "variables": table.variables | asked.variables,
        "targets": asked.targets,
        "folder": asked.folder,
        "force_archs": asked.force_archs,
    }
    return {key: value for key, value in keys.items() if value}


def _keys_from_sources(recipe: Recipe, table: Driver, files: ProjectFiles) -> dict[str, Any]:
    keys: dict[str, Any] = {}
    if uses_clang(recipe):
        # clang takes the folder above ptxas for the toolkit, and conda keeps no CUDA header there.
        keys["env"] = {"CPATH": f"{sandbox.CUDA}/include"} | table.env
    if isinstance(table, Bazel):
        own = [name for name in STAND_INS if _workspace_provides(name, recipe, files)]
        keys["own_repositories"] = tuple(dict.fromkeys((*table.own_repositories, *own)))
    return keys


def _workspace_provides(name: str, recipe: Recipe, files: ProjectFiles) -> bool:
    """Whether it takes the repository from the sources or from one of the recipe's downloads."""
    marks = ["local_repository", "local_path_override"]
    marks += [download.sha256 for download in recipe.downloads.values()]
    naming = re.compile(rf"""name\s*=\s*["']{name}["']""")
    for text in files.bazel_workspace():
        calls = (call for call in text.split(")") if naming.search(call))
        if f"override_repository={name}=" in text or any(m in c for c in calls for m in marks):
            return True
    return False


def _refuse_driver_options(asked: BuildRequest, recipe: Recipe, files: ProjectFiles) -> None:
    given = {"--set": asked.variables, "--target": asked.targets}
    given_too = {"--folder": asked.folder} if recipe.kernels else {}
    for option, value in (*given.items(), *given_too.items()):
        if value:
            raise RefusedError(
                "no-build-file",
                f"{option} is for a project's own build system, and this build runs none.",
                _where_projects_are(files) or "Use --flag for a define, and --only for sources.",
            )


def _where_projects_are(files: ProjectFiles) -> str:
    names = {name for each in BUILD_FILES.values() for name in each}
    paths = sorted(files.tree, key=lambda path: path.count("/"))
    folders = [parts[0] for path in paths if (parts := path.rpartition("/"))[2] in names]
    named = some(list(dict.fromkeys(filter(None, folders))), _MOST_NAMED)
    return f"To run one of the builds in {named}, name its folder with --folder." if named else ""


def _with_loose_kernels(recipe: Recipe, files: ProjectFiles) -> Recipe:
    prefix = files.prefix
    inside = [path.removeprefix(prefix) for path in files.tree if path.startswith(prefix)]
    if not recipe.generate and not any(path.endswith(".cu") for path in inside):
        raise RefusedError(
            "nothing-to-build",
            f"The sources contain no .cu file, and no {RECIPE_FILE} says what to build.",
            _where_projects_are(files)
            or "Build the folder that contains the kernels, or run `cukiln init` there.",
        )
    has_include = any(path.startswith("include/") for path in inside)
    include = (files.folder, *([f"{prefix}include"] if has_include else []))
    loose = loose_kernels(f"{glob.escape(prefix)}**/*.cu", include)
    return recipe.model_copy(update={"kernels": loose})


def _unrun_setup(files: ProjectFiles) -> tuple[Problem, ...]:
    """It is not run unasked, since some are generators of kernels and build no package."""
    if not files.tree.file_at(path := files.in_folder("setup.py")):
        return ()
    return (
        Problem(
            "warning",
            "setup-py-not-run",
            f"{path} was not run: with no recipe, each .cu file is compiled to a cubin by itself.",
            "To build the Python package, run `cukiln wheel` in its folder.",
        ),
    )


def _unrun_builds(files: ProjectFiles) -> tuple[Problem, ...]:
    if files.folder != "." or not (remedy := _where_projects_are(files)):
        return ()
    cause = "The root has no build file, so each .cu file is compiled to a cubin by itself."
    return (Problem("warning", "build-in-subfolder", cause, remedy),)


def _unread_recipe(asked: BuildRequest, files: ProjectFiles) -> tuple[Problem, ...]:
    path = files.in_folder(RECIPE_FILE)
    if files.folder == "." or asked.recipe or asked.recipe_text or path not in files.tree:
        return ()
    return (
        Problem(
            "warning",
            "recipe-not-read",
            f"{path} was not read: cukiln looks for a recipe only in the root of the sources.",
            f"Name it with --recipe {path}. The paths in it are then relative to the root.",
        ),
    )
