"""Plans an existing build system as one driver step for each variant."""

import posixpath
import re
import shlex
from collections.abc import Mapping, Sequence

from cukiln.core import sandbox
from cukiln.core.actions.action import Action
from cukiln.core.flags.variants import defines_of, options_of, settings_of
from cukiln.core.plan.bazel import bazel_script
from cukiln.core.plan.flag_variables import flag_variables
from cukiln.core.plan.meson import meson_script
from cukiln.core.plan.old_state import without_old_state
from cukiln.core.plan.scripts import DriverInputs, Script, cmake_script, command_script, make_script
from cukiln.core.plan.steps import Plan, Step
from cukiln.core.plan.wheels.script import BUILT, wheel_script
from cukiln.core.problems import RefusedError, suggest
from cukiln.core.recipe.build_systems import Bazel, CMake, Command, Destination, Driver, Make, Meson
from cukiln.core.recipe.drivers import driver_of
from cukiln.core.recipe.wheel import Wheel
from cukiln.core.request import Request
from cukiln.core.sources.build_files import BUILD_FILES
from cukiln.core.sources.tree import Entry, Tree
from cukiln.core.states import StepRole
from cukiln.core.toolchains.arch_spelling import spell
from cukiln.core.wheels.names import variant_in_version


def plan_driver(plan: Plan, request: Request, trees: Mapping[str, Tree]) -> None:
    """`trees` holds each variant's sources, with what its generators made."""
    if (found := driver_of(request.recipe)) is None:
        return
    name, table = found
    if request.only and not request.recipe.kernels:
        raise RefusedError(
            "only-unsupported",
            f"--only chooses among [kernels] sources, and here {name} decides what is built.",
            f"Name fewer targets in the recipe's [{name}] table.",
        )
    if table.force_archs and not request.archs:
        cause = (
            "--force-archs or `force_archs` is set, but neither the request nor the recipe names "
            "any archs."
        )
        raise RefusedError("no-arch", cause, "Add --arch 80,90a, or leave --force-archs out.")
    if isinstance(table, Wheel) and len({tuple(variant_in_version(v)) for v in trees}) < len(trees):
        cause = "Two variants would give their wheels the same version."
        raise RefusedError("same-file-name", cause, "Rename a flag, or build them one at a time.")
    for variant, tree in trees.items():
        inputs = _driver_inputs(request, table, variant, _folder(name, table, tree))
        script = _script(plan, request, table, inputs, tree)
        fresh = without_old_state(request, script.tree)
        action = Action(
            kind="driver",
            toolchain=request.toolchain,
            tree=plan.keep_tree(_with_folders(fresh, table.empty_folders)),
            configure=script.configure,
            argv=script.argv,
            folder=posixpath.normpath(f"{sandbox.SOURCES}/{script.folder}"),
            environment=inputs.environment | script.environment,
            outputs=(f"{BUILT}/*.whl",) if isinstance(table, Wheel) else table.artifacts,
            linker_sees_toolchain=request.linker_sees_toolchain,
            keep=request.recipe.keep,
            forced_archs=request.archs if table.force_archs else (),
        )
        # A wheel is published by the step that finishes it.
        published = {} if isinstance(table, Wheel) else {sandbox.SOURCES: variant}
        plan.add(
            Step(
                name=f"{variant}/{name}",
                variant=variant,
                action=action,
                artifacts=published,
                role=StepRole.DRIVER,
            )
        )


def require_folder(tree: Tree, folder: str, named_by: str) -> None:
    if folder != "." and tree.resolve(folder) not in tree.folders:
        tops = sorted(tree.folders, key=lambda path: (path.count("/"), path))[:30]
        cause = f"The sources have no folder {folder}, which {named_by} names."
        raise RefusedError("no-build-file", cause, suggest(folder, tops))


def _script(
    plan: Plan, request: Request, table: Driver, inputs: DriverInputs, tree: Tree
) -> Script:
    match table:
        case Make():
            return make_script(table, inputs, tree)
        case CMake():
            return cmake_script(plan, table, inputs, tree)
        case Bazel():
            return bazel_script(plan, table, inputs, tree)
        case Meson():
            return meson_script(table, inputs, tree)
        case Wheel():
            return wheel_script(plan, table, request.backend, inputs, tree)
    assert isinstance(table, Command)
    return command_script(table, inputs, tree)


def _with_folders(tree: Tree, folders: Sequence[str]) -> Tree:
    paths = map(posixpath.normpath, folders)
    absent = [path for path in paths if not (path == "." or path in tree or path in tree.folders)]
    return tree.overlaid(dict.fromkeys(absent, Entry("folder")))


def _folder(name: str, table: Driver, tree: Tree) -> str:
    folder = posixpath.normpath(table.folder)
    require_folder(tree, folder, f"[{name}]")
    files = (table.file,) if isinstance(table, Make) and table.file else BUILD_FILES.get(name, ())
    if files and not any(tree.file_at(f"{folder}/{file}") for file in files):
        elsewhere = [path for path in tree if posixpath.basename(path) in files]
        nearest = min(elsewhere, key=len, default=None)
        home = posixpath.dirname(nearest or "") or "."
        raise RefusedError(
            "no-build-file",
            f"The sources have no {posixpath.normpath(f'{folder}/{files[0]}')}.",
            f'There is {nearest}: give --folder {home}, or set folder = "{home}" in [{name}].'
            if nearest
            else "Choose another build system, or build the parent folder.",
        )
    return folder


def _driver_inputs(request: Request, table: Driver, variant: str, folder: str) -> DriverInputs:
    values, declared, archs = request.variants[variant], request.recipe.flags, request.parsed_archs
    variables: dict[str, bool | str] = dict(table.variables) | settings_of(values, declared)
    environment = table.env | flag_variables(request, variant)

    def send(destination: Destination, text: str, *, append: bool) -> None:
        if name := destination.variable:
            before = variables.get(name) if append else None
            variables[name] = f"{before} {text}" if isinstance(before, str) else text
        if name := destination.env:
            before = environment.get(name) if append else None
            environment[name] = f"{before} {text}" if before else text

    if archs:
        environment["CUDAARCHS"] = spell(archs, "cmake")
        environment["TORCH_CUDA_ARCH_LIST"] = spell(archs, "torch")
        for target in table.archs:
            send(target, spell(archs, target.spelling, target.separator), append=False)
    if defines := defines_of(values, declared):
        if table.defines:
            send(table.defines, shlex.join(defines), append=True)
        else:
            send(Destination(env="NVCC_APPEND_FLAGS"), _for_nvcc(defines), append=True)
    if options := options_of(values, declared):
        send(Destination(env="NVCC_APPEND_FLAGS"), " ".join(options), append=True)
    if table.jobs:
        environment["MAX_JOBS"] = str(table.jobs)
    return DriverInputs(folder, archs, values, variables, environment, request.traits)


def _for_nvcc(options: list[str]) -> str:
    """nvcc splits its variables at spaces outside quotes; to a macro, a comment is a space."""
    return " ".join(
        re.sub(r'("[^"]*")| ', lambda found: found[1] or "/**/", option) for option in options
    )
