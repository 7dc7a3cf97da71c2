"""The commands that drive make, CMake and any other build system."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from cukiln.core import sandbox
from cukiln.core.flags.variants import Variant
from cukiln.core.plan.steps import Plan
from cukiln.core.recipe.build_systems import CMake, Command, Driver, Make
from cukiln.core.sandbox_versions import Traits
from cukiln.core.sources import globs
from cukiln.core.sources.tree import Entry, Tree
from cukiln.core.toolchains.arch import Arch
from cukiln.core.toolchains.arch_spelling import spell

_GENERATORS = {"ninja": "Ninja", "make": "Unix Makefiles"}
_FORCED = ":FORCE"
_CMAKE_BUILD = ["cmake", "--build", "."]


@dataclass(frozen=True)
class DriverInputs:
    """What one variant asks of a build system, in terms common to all."""

    folder: str
    archs: Sequence[Arch]
    flags: Variant
    variables: Mapping[str, bool | str]
    environment: dict[str, str]
    traits: Traits


@dataclass(frozen=True)
class Script:
    argv: tuple[str, ...]
    tree: Tree
    folder: str
    environment: dict[str, str] = field(default_factory=dict)
    configure: tuple[str, ...] = ()
    """Runs before `argv`."""


def make_script(table: Make, inputs: DriverInputs, tree: Tree) -> Script:
    # Off is empty rather than absent, so that it overrules a default in the Makefile.
    variables = [f"{name}={as_text(value, '1', '')}" for name, value in inputs.variables.items()]
    make = ["make", *(["-f", table.file] if table.file else []), *table.options, *variables]
    rounds: list[list[str]] = []
    for are_files, targets in groupby(table.targets, lambda name: "/" in name or "." in name):
        names = list(targets)
        rounds += [names] if are_files else [[name] for name in names]
    commands = [[*make, *targets] for targets in rounds or [[]]]
    # An old object's depfile names the headers of someone's own machine.
    fresh = tree.where(lambda path: not (path.endswith(".d") and f"{path[:-2]}.o" in tree))
    return Script(_in_order(commands), _without_artifacts(table, fresh), inputs.folder)


def cmake_script(plan: Plan, table: CMake, inputs: DriverInputs, tree: Tree) -> Script:
    build = posixpath.normpath(f"{inputs.folder}/build")
    if f"{build}/CMakeCache.txt" not in tree and any(p.startswith(f"{build}/") for p in tree):
        build += "-cukiln"
    # A cache from someone's own machine, in either place, would overrule the request.
    old_cache = posixpath.normpath(f"{inputs.folder}/CMakeCache.txt")
    tree = tree.where(lambda path: path != old_cache and not f"{path}/".startswith(f"{build}/"))
    cache = {
        "CMAKE_BUILD_TYPE": table.build_type,
        # So that a downloaded program finds the libraries beside it.
        "CMAKE_BUILD_RPATH_USE_ORIGIN": "ON",
        # CMake 4 would refuse a project that asks for 2.8.
        "CMAKE_POLICY_VERSION_MINIMUM": "3.5",
        "CMAKE_PREFIX_PATH": sandbox.TOOLCHAIN,
    }
    if inputs.archs:
        cache["CMAKE_CUDA_ARCHITECTURES"] = spell(inputs.archs, "cmake")
        cache["TORCH_CUDA_ARCH_LIST"] = spell(inputs.archs, "torch")
    variables = {name: as_text(value, "ON", "OFF") for name, value in inputs.variables.items()}
    added = {}
    if table.config:
        lines = "".join(cmake_set(name, value) for name, value in variables.items())
        added[posixpath.normpath(f"{build}/{table.config}")] = plan.keep_file(lines)
    if forced := [name for name in variables if name.endswith(_FORCED)]:
        lines = "".join(_cmake_force(name, variables.pop(name)) for name in forced)
        added[f"{build}/cukiln-forced.cmake"] = plan.keep_file(lines)
        cache["CMAKE_PROJECT_TOP_LEVEL_INCLUDES"] = f"{sandbox.SOURCES}/{build}/cukiln-forced.cmake"
    configure = [
        *("cmake", "-G", _GENERATORS[table.generator], "--no-warn-unused-cli"),
        *("-S", "..", "-B", "."),
        *(f"-D{name}={value}" for name, value in (cache | variables).items()),
        *table.options,
    ]
    tree = tree.overlaid(added or {build: Entry("folder")})
    builds = [[*_CMAKE_BUILD, "--target", target] for target in table.targets] or [_CMAKE_BUILD]
    if not inputs.traits.watches_drivers:
        return Script(_in_order([configure, *builds]), tree, build)
    argv = _in_order(builds)
    if len(builds) > 1 and table.generator == "ninja":
        argv = ("sh", "-c", _together_if_all_link(table.targets, argv[2]))
    return Script(argv, tree, build, configure=tuple(configure))


def _together_if_all_link(targets: Sequence[str], in_order: str) -> str:
    """Builds the targets in parallel if all are programs or libraries, and otherwise in order.

    A custom target may rely on the targets before it without declaring that.
    """
    names = "|".join(name.replace(".", r"\.").replace("+", r"\+") for name in targets)
    heading = shlex.quote(f"^# Link build statements for [A-Z_]+ target ({names})$")
    all_link = f'[ "$(grep -cE {heading} build.ninja)" = {len(targets)} ]'
    together = shlex.join([*_CMAKE_BUILD, "--target", *targets])
    return f"if {all_link}; then {together}; else {in_order}; fi"


def command_script(table: Command, inputs: DriverInputs, tree: Tree) -> Script:
    variables = {
        name: as_text(value, "1", "")
        for name, value in inputs.variables.items()
        if value is not False
    }
    # conda-forge's PyTorch gives the host compiler no -I for CUDA's headers.
    environment = {"CPATH": f"{sandbox.CUDA}/include"} | inputs.environment | variables
    return Script(table.run, _without_artifacts(table, tree), inputs.folder, environment)


def as_text(value: bool | str, on: str, off: str) -> str:
    return value if isinstance(value, str) else on if value else off


def cmake_set(name: str, value: str, more: str = "") -> str:
    escaped = re.sub(r'(["\\$])', r"\\\1", value)
    word = value if re.fullmatch(r"[\w.+-]+", value) else f'"{escaped}"'
    return f"set({name.partition(':')[0]} {word}{more})\n"


def _cmake_force(name: str, value: str) -> str:
    """A project's own set() hides a cache variable, so this one is set again at every access."""
    plain, setting = name.removesuffix(_FORCED), cmake_set(name, value)
    hold = f"cukiln_hold_{plain.encode().hex()}"
    return f"macro({hold})\n{setting}endmacro()\n{setting}variable_watch({plain} {hold})\n"


def _in_order(commands: Iterable[Sequence[str]]) -> tuple[str, ...]:
    first, *rest = commands
    return ("sh", "-c", " && ".join(map(shlex.join, [first, *rest]))) if rest else tuple(first)


def _without_artifacts(table: Driver, tree: Tree) -> Tree:
    """All inputs have one mtime, so an old output would look up to date. Its folder stays."""
    if not table.artifacts:
        return tree
    is_artifact = globs.from_root(table.artifacts)
    kept = {path: e for path, e in tree.items() if e.kind == "folder" or not is_artifact(path)}
    folders = {posixpath.dirname(path) for path in tree if path not in kept} - {""}
    return Tree(kept | dict.fromkeys(folders - Tree(kept).folders, Entry("folder")))
