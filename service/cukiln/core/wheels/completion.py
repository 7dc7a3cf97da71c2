"""Completes a [wheel] table with the request's options and with what the project shows."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from cukiln.core.problems import Problem, RefusedError
from cukiln.core.recipe.drivers import TABLES
from cukiln.core.recipe.schema import Recipe
from cukiln.core.recipe.wheel import OLDEST_PYTHON, Wheel
from cukiln.core.request import AskedWheel, BuildRequest
from cukiln.core.sources.project_files import ProjectFiles
from cukiln.core.sources.switches import cuda_switches, how_to_turn_cuda_on
from cukiln.core.wheels.project import PROJECT_FILES, PythonProject, name_of

REQUIREMENT_ADDED = "requirement-added"
TORCH_UNUSED = "torch-unused"
NO_GPU_CODE = "no-gpu-code"
UNSUPPORTED_PYTHON = "python-not-supported"

_USUAL_PYTHON = "3.12"
_BUILD_SWITCH = re.compile(r"""["'](\w+_FORCE_BUILD|\w*FORCE_CUDA)["']""")
_ASKS_FOR_A_GPU = re.compile(
    r"cuda\.(is_available|device_count|current_device|get_device_(capability|properties))"
)
_ENABLES_CUDA = re.compile(r"\bproject\s*\([^)]*\bCUDA\b", re.IGNORECASE)
_NAMES_CUDA = re.compile(r"cuda|nvcc", re.IGNORECASE)


def for_request(recipe: Recipe, asked: BuildRequest) -> tuple[Recipe, tuple[Problem, ...]]:
    """A recipe may describe a wheel and another build. This leaves the one that is asked for."""
    others = [name for name in ("kernels", *TABLES) if name != "wheel" and getattr(recipe, name)]
    if asked.wheel is None:
        is_other = others or asked.build_system
        return recipe.model_copy(update={"wheel": None}) if is_other else recipe, ()
    if asked.build_system or asked.targets or asked.with_libraries:
        raise RefusedError(
            "bad-request",
            "--build-system, --target and --with-libraries cannot be used for a wheel.",
            "Leave them out. Use --set or --config-setting to configure the build backend.",
        )
    kept: dict[str, object] = {"wheel": recipe.wheel or Wheel()}
    if not others:
        return recipe.model_copy(update=kept), ()
    dropped: dict[str, object] = {name: {} for name in ("kernels", "tests", "benchmarks")}
    dropped |= {"must_equal": (), "with_libraries": False}
    if recipe.gates:
        dropped["gates"] = recipe.gates.model_copy(update={"slower": None})
    message = (
        f"The recipe's [{others[0]}] is not built for a wheel, so the recipe's tests and other "
        "checks do not run."
    )
    remedy = "To test the wheel, give it a recipe of its own, and name that with --recipe."
    warnings = [Problem("warning", "other-build-left-out", message, remedy)]
    changed = recipe.model_copy(update=dict.fromkeys(TABLES) | dropped | kept)
    return changed, tuple(warnings if recipe.runs_outputs or recipe.must_equal else ())


def uses_torch(table: Wheel, project: PythonProject) -> bool:
    used = (package for package, _ in project.used())
    return "torch" in map(name_of, (*project.declared(), *table.requires, *used))


def complete_wheel(
    table: Wheel, asked: BuildRequest, files: ProjectFiles
) -> tuple[dict[str, Any], list[Problem]]:
    """The table's keys that change. It keeps several torches only if none seems used."""
    project, wanted = PythonProject(files), asked.wheel or AskedWheel()
    _require_cuda_project(files)
    requires = tuple(dict.fromkeys((*project.declared(), *table.requires)))
    names = set(map(name_of, requires))
    added = {package: why for package, why in project.used() if name_of(package) not in names}
    torch = wanted.torch or table.torch
    given = {*table.env, *table.variables, *asked.variables}
    switches = {k: v for k, v in building_from_source(project.setup_py).items() if k not in given}
    turned_on = _cuda_option(project, files, given | {str(table.config_settings), str(wanted)})
    pretends = table.pretend_gpu
    keys = {
        "python": (_python(wanted, table, project),),
        "torch": torch,
        "requires": (*requires, *added),
        "config_settings": table.config_settings | wanted.config_settings,
        "env": switches | table.env,
        "variables": turned_on | table.variables | asked.variables,
        "pretend_gpu": bool(_ASKS_FOR_A_GPU.search(project.setup_py))
        if pretends is None
        else pretends,
    }
    warnings = [requirements_added(added)] if added else []
    if settings := [f"{name}={value}" for name, value in (switches | turned_on).items()]:
        message = f"It is built with {', '.join(settings)}, so that it compiles its CUDA code."
        warnings.append(
            Problem("warning", "switch-set", message, "Use --set to choose another value.")
        )
    if torch and not uses_torch(table, project):
        message = "The project shows no sign of building against torch, so none is installed."
        remedy = 'If it does, add "torch" to `requires` in [wheel].'
        warnings.append(Problem("warning", TORCH_UNUSED, message, remedy))
    return keys, warnings


def requirements_added(reasons: Mapping[str, str]) -> Problem:
    named = ", ".join(f"{package} ({why})" for package, why in reasons.items())
    remedy = "Declare them in build-system.requires of pyproject.toml, or in `requires` of [wheel]."
    message = f"Added to the build requirements: {named}."
    return Problem("warning", REQUIREMENT_ADDED, message, remedy)


def building_from_source(setup_py: str) -> dict[str, str]:
    """The variables by which a setup.py is told not to look for a prebuilt wheel, or for a GPU."""
    names = _BUILD_SWITCH.findall(setup_py)
    return {name: "1" if name.endswith("CUDA") else "TRUE" for name in names}


def no_gpu_code(cause: str, files: ProjectFiles, given: Collection[str] = ()) -> RefusedError:
    """`given` are the variables that the build had."""
    remedy = "Check that this is the right folder. For a package with no GPU code, use `pip wheel`."
    if switches := [each for each in cuda_switches(files) if each.partition("=")[0] not in given]:
        remedy = how_to_turn_cuda_on(switches)
    return RefusedError(NO_GPU_CODE, cause, remedy)


def _require_cuda_project(files: ProjectFiles) -> None:
    if not any(files.tree.file_at(files.in_folder(name)) for name in PROJECT_FILES):
        elsewhere = (path for path in files.tree if path.rpartition("/")[2] in PROJECT_FILES)
        nearest = min(elsewhere, key=lambda path: (path.count("/"), path), default=None)
        raise RefusedError(
            "no-build-file",
            "The project's folder has no pyproject.toml and no setup.py, so no wheel can be built "
            "from it.",
            f"There is {nearest}: give --folder {nearest.rpartition('/')[0] or '.'}."
            if nearest
            else "Use `cukiln build` for a project that is not a Python package.",
        )
    texts = (files.text(files.in_folder("pyproject.toml")), *files.build_files.values())
    has_sources = any(path.endswith((".cu", ".cuh", ".cu.in")) for path in files.tree)
    if not (has_sources or any(map(_NAMES_CUDA.search, texts))):
        cause = (
            "The wheel would have no GPU code: there is no .cu file, and no build file names CUDA."
        )
        raise no_gpu_code(cause, files)


def _python(wanted: AskedWheel, table: Wheel, project: PythonProject) -> str:
    supported = project.requires_python()

    def is_supported(version: str) -> bool:
        return any(f"{version}.{patch}" in supported for patch in (0, 99))

    named = (wanted.python or table.python)[:1]
    fallbacks = (f"3.{minor}" for minor in (*range(12, 20), *range(11, OLDEST_PYTHON - 1, -1)))
    choices = named or (wanted.usual_python or _USUAL_PYTHON, *fallbacks)
    if found := next(filter(is_supported, choices), None):
        return found
    cause = f"The project requires Python {supported}, so it has no wheel for {choices[0]}."
    raise RefusedError(UNSUPPORTED_PYTHON, cause, "Choose a supported version with --python.")


def _cuda_option(
    project: PythonProject, files: ProjectFiles, given: Iterable[str]
) -> dict[str, str]:
    """Turns on CMake's option for CUDA, if it is off by default and nobody has set it."""
    is_cmake = project.backend.startswith("scikit_build_core")
    if not is_cmake or _ENABLES_CUDA.search(project.text("CMakeLists.txt")):
        return {}
    name = next(iter(cuda_switches(files)), "").partition("=")[0]
    is_off = re.compile(rf"""\boption\s*\(\s*{name}\s+"[^"]*"\s*(OFF|FALSE|0|)\s*\)""", re.I)
    is_chosen = any(name in text for text in (*given, str(project.pyproject.get("tool"))))
    if is_chosen or not name.upper().endswith("CUDA"):
        return {}
    return {name: "ON"} if any(map(is_off.search, files.build_files.values())) else {}
