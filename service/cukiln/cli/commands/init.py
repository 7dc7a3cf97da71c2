"""`cukiln init`."""

import os
import re
import shlex
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from cukiln.cli import options, terminal
from cukiln.cli.native import resolve_native
from cukiln.cli.request_fields import variables_of
from cukiln.cli.starting_recipe import StartingRecipe
from cukiln.client import Build, ConflictError, RefusedError, connect
from cukiln.client.discovery import remote_url
from cukiln.client.sources.folder import read_folder
from cukiln.core.problems import CukilnError, suggest
from cukiln.core.sources.build_files import BUILD_FILES
from cukiln.core.sources.file_names import RECIPE_FILE
from cukiln.core.sources.project_files import ProjectFiles
from cukiln.core.sources.tree import Tree
from cukiln.core.toolchains.arch import parse_archs
from cukiln.folders import home_folder

app = typer.Typer()

_BUILDS_SEARCHED = 200
_SETTING = re.compile(r"--set (\w+=\w+)")
_INCLUDED = (".", "include", "src")


@app.command()
def init(
    root: Annotated[Path, typer.Argument(metavar="FOLDER", help="The project's folder.")] = Path(),
    archs: options.Archs = None,
    toolchain: options.Toolchain = None,
    build_system: options.BuildSystem = None,
    variables: options.Variables = None,
    targets: options.Targets = None,
    folder: options.Folder = None,
    packages: options.Packages = None,
    force_archs: options.ForceArchs = False,
    wheel: Annotated[
        bool, typer.Option("--wheel", help="Write a recipe that builds a Python wheel.")
    ] = False,
) -> None:
    """Write a starting cukiln.toml for a project.

    It detects the project's build system and the CUDA libraries that it needs.
    """
    file = root / RECIPE_FILE
    if os.path.lexists(file):
        raise ConflictError(
            "recipe-exists", f"{file} exists already.", "Edit it, or remove it first."
        )
    if build_system and build_system not in BUILD_FILES:
        cause = f"cukiln does not know the build system {build_system!r}."
        raise RefusedError("usage", cause, suggest(build_system, BUILD_FILES))
    tree = read_folder(root.resolve(), (), terminal.warn) if root.is_dir() else Tree()
    files = ProjectFiles(
        tree, lambda path: (root / path).read_bytes(), os.path.normpath(folder or ".")
    )
    seen = files.build_systems()
    if folder and tree.resolve(files.folder) not in {"", *tree.folders}:
        raise RefusedError("usage", f"{root} has no folder {folder}.", "Correct --folder.")
    last = None if wheel else _last_build(tree)
    changed = {problem.code: problem.message for problem in last.problems} if last else {}
    variables = [*_SETTING.findall(changed.get("linkage-changed", "")), *(variables or ())]
    if last and last.build_system in seen:
        seen = [last.build_system]
    system = "wheel" if wheel else build_system or next(iter(seen), None)
    if (variables and system is None) or (targets and system in (None, "wheel")):
        cause = "--set and --target need a build system such as CMake, and none was found."
        raise RefusedError("usage", cause, "Name the project's folder with --folder.")
    needed = list(last.added_packages) if last else [] if wheel else _packages_shown(files)
    if last and last.toolchain and (needed or "toolchain-changed" in changed):
        toolchain = toolchain or last.toolchain.name
    keys = {
        "folder": folder,
        "targets": targets,
        "variables": variables_of(variables),
        "force_archs": force_archs,
        "generator": "make" if system == "cmake" and "generator-changed" in changed else None,
    }
    recipe = StartingRecipe(
        system,
        [str(arch) for arch in parse_archs(resolve_native(archs or []))],
        toolchain,
        sorted({*needed, *(packages or ())}),
        [path for path in map(files.in_folder, _INCLUDED) if path in {".", *tree.folders}],
        keys,
    )
    _write(file, recipe.text())
    if needed:
        origin = f"build {last.id} added" if last else "the sources use"
        terminal.say(f"It lists the packages that {origin}: {', '.join(needed)}.")
    if len(seen) > 1 and not (build_system or wheel):
        terminal.say(f"The project also has a build for {seen[1]}; choose with --build-system.")
    first = "" if system or any(path.endswith(".cu") for path in tree) else "add a .cu file, then "
    folders = [] if root == Path() else [str(root)]
    command = shlex.join(["cukiln", "wheel" if wheel else "build", *folders])
    found = f", for the project's own {system} build" if system else ""
    terminal.say(f"Wrote {file}{found}. Next, {first}run `{command}`.")


def _last_build(sources: Tree) -> Build | None:
    """The latest good build of exactly these sources. With no home yet, no service is started."""
    if not (remote_url() or home_folder().exists()):
        return None
    try:
        with connect(terminal.note) as client:
            recent = islice(client.builds(), _BUILDS_SEARCHED)
            ours = (each for each in recent if each.source.digest == sources.digest)
            return next((each for each in ours if each.status == "succeeded"), None)
    except CukilnError as error:
        terminal.warn(f"Could not look up the packages of earlier builds. {error.cause}")
        return None


def _packages_shown(files: ProjectFiles) -> list[str]:
    libraries = files.libraries_shown()
    return sorted({name for each in libraries for name in (each.package, *each.companions)})


def _write(file: Path, text: str) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
    except OSError as error:
        raise RefusedError(
            "output-not-writable",
            f"{file} cannot be written: {error.strerror}.",
            "Name another folder.",
        ) from error
