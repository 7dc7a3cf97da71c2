"""The command that drives a PEP 517 backend."""

import json
import posixpath
import re
import shlex
from collections.abc import Mapping

from cukiln.core import sandbox
from cukiln.core.plan.meson import cuflags
from cukiln.core.plan.scripts import DriverInputs, Script, as_text, cmake_set
from cukiln.core.plan.steps import Plan
from cukiln.core.recipe.wheel import Wheel
from cukiln.core.sources.tree import Tree

PYTHON = f"{sandbox.PYTHON}/bin/python3"
PATH = f"{sandbox.PYTHON}/bin:{sandbox.ENVIRONMENT['PATH']}"
BUILT = "cukiln-wheel"
"""The folder in the root of the sources that takes the backend's wheel."""

_KNOWN_BACKENDS = ("scikit_build_core", "mesonpy")
_VARIABLES = f"{BUILT}/variables.cmake"
_FORCED = ' CACHE STRING "" FORCE'
_BUILD_FOLDER = "build/cukiln"
_OLD_OUTPUT = r"(build/((lib|temp|bdist)\.linux-[^/]+|scripts-3\.\d+|cukiln)|_skbuild/linux-[^/]+)/"


def wheel_script(
    plan: Plan, table: Wheel, backend: str, inputs: DriverInputs, tree: Tree
) -> Script:
    # setuptools would pack what an earlier build left there, and would not compile it again.
    home = "" if inputs.folder == "." else re.escape(f"{inputs.folder}/")
    is_old = re.compile(rf"{BUILT}/|{home}{_OLD_OUTPUT}").match
    given = {
        name.partition(":")[0]: as_text(value, "1", "")
        for name, value in inputs.variables.items()
        if value is not False
    }
    environment = _search_path_variables() | inputs.environment | given
    # setuptools would compile in a folder named after the Python, and no other could share that.
    environment.setdefault("DIST_EXTRA_CONFIG", f"{sandbox.PYTHON_PROGRAMS}/setuptools.cfg")
    if defined := _definitions(inputs.variables, "ON", "OFF"):
        environment["CMAKE_ARGS"] = (
            f"{environment.get('CMAKE_ARGS', '')} {shlex.join(defined)}".strip()
        )
    tree = tree.where(lambda path: not is_old(path))
    if inputs.variables and not backend.startswith(_KNOWN_BACKENDS):
        # A setup.py that runs CMake by itself seldom reads CMAKE_ARGS.
        lines = (
            cmake_set(name, as_text(value, "ON", "OFF"), _FORCED)
            for name, value in inputs.variables.items()
        )
        tree = tree.overlaid({_VARIABLES: plan.keep_file("".join(lines))})
        environment.setdefault("CMAKE_TOOLCHAIN_FILE", f"{sandbox.SOURCES}/{_VARIABLES}")
    if table.pretend_gpu:
        environment["CUKILN_PRETEND_GPU"] = "1"
    settings = {
        key: [value] if isinstance(value, str) else list(value)
        for key, value in table.config_settings.items()
    }
    if backend.startswith(_KNOWN_BACKENDS):
        # Their own is a temp folder with a new name each time, where no compile can be cached.
        folder = posixpath.normpath(f"{sandbox.SOURCES}/{inputs.folder}/{_BUILD_FOLDER}")
        settings.setdefault("build-dir", [folder])
    if backend.startswith("mesonpy"):
        options = ["--wrap-mode=nodownload", *_definitions(inputs.variables, "true", "false")]
        settings["setup-args"] = [*options, *settings.get("setup-args", ())]
        environment["CUFLAGS"] = cuflags(environment, inputs.archs)
    plain = {key: values[0] if len(values) == 1 else values for key, values in settings.items()}
    argv = (
        *program("build_wheel"),
        f"{sandbox.SOURCES}/{BUILT}",
        json.dumps(plain, sort_keys=True),
    )
    return Script(argv, tree, inputs.folder, environment)


def program(name: str) -> tuple[str, str]:
    """One of those in pypi/programs."""
    return PYTHON, f"{sandbox.PYTHON_PROGRAMS}/{name}.py"


def _search_path_variables() -> dict[str, str]:
    usual = sandbox.ENVIRONMENT
    headers = f"{usual['C_INCLUDE_PATH']}:{sandbox.TORCHS_CUDA}/include"
    return {
        "PATH": PATH,
        "C_INCLUDE_PATH": headers,
        "CPLUS_INCLUDE_PATH": headers,
        "LIBRARY_PATH": f"{usual['LIBRARY_PATH']}:{sandbox.TORCHS_CUDA}/lib",
        "CMAKE_PREFIX_PATH": f"{sandbox.TOOLCHAIN}:{sandbox.TORCHS_CUDA}:{sandbox.PYTHON_SITE}",
        # CMake 4 would refuse a project that asks for 2.8.
        "CMAKE_POLICY_VERSION_MINIMUM": "3.5",
    }


def _definitions(variables: Mapping[str, bool | str], on: str, off: str) -> list[str]:
    return [f"-D{name}={as_text(value, on, off)}" for name, value in variables.items()]
