"""What a Python project's files say about its build. None of them is run."""

import ast
import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from cukiln.core.problems import RefusedError
from cukiln.core.recipe.wheel import checked_requirement
from cukiln.core.sources.project_files import ProjectFiles
from cukiln.core.toolchains.libraries import needs_in

PROJECT_FILES = ("pyproject.toml", "setup.py")
PACKAGE_OF_MODULE = {
    **{name: name for name in ("torch", "packaging", "ninja", "numpy", "psutil", "pybind11")},
    **{name: name for name in ("nanobind", "jinja2", "setuptools", "wheel", "cmake", "tomli")},
    **{name: name for name in ("toml", "requests", "cffi", "pip")},
    "Cython": "cython",
    "setuptools_scm": "setuptools-scm",
    "skbuild": "scikit-build",
    "yaml": "pyyaml",
    "pkg_resources": "setuptools<81",
}
"""Only these are added automatically: anybody could publish a package under a module's name."""

_LEGACY_BACKEND, _LEGACY_REQUIRES = "setuptools.build_meta:__legacy__", ["setuptools>=40.8.0"]
_PYTHON_REQUIRES = re.compile(r"""\bpython_requires\s*=\s*["']([^"']+)["']""")
_FINDS_TORCH = re.compile(r"^\s*find_package\s*\(\s*Torch\b[^)]*REQUIRED", re.MULTILINE)


def name_of(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)


class PythonProject:
    def __init__(self, files: ProjectFiles) -> None:
        self._files = files
        self.setup_py = self.text("setup.py")

    def text(self, name: str) -> str:
        return self._files.text(self._files.in_folder(name)).removeprefix("\ufeff")

    @cached_property
    def pyproject(self) -> dict[str, Any]:
        try:
            return tomllib.loads(self.text("pyproject.toml"))
        except tomllib.TOMLDecodeError as error:
            raise _bad_pyproject(str(error)) from error

    @property
    def backend(self) -> str:
        return str(self._table("build-system").get("build-backend", _LEGACY_BACKEND))

    def declared(self) -> list[str]:
        requires = self._table("build-system").get("requires", _LEGACY_REQUIRES)
        if not isinstance(requires, list) or not all(isinstance(each, str) for each in requires):
            raise _bad_pyproject("build-system.requires is not a list of strings")
        try:
            declared = list(map(checked_requirement, requires))
        except ValueError as error:
            raise _bad_pyproject(f"in build-system.requires, {error}") from error
        return [*declared, *self._setup_requires()]

    def used(self) -> Iterator[tuple[str, str]]:
        """The packages that the build plainly needs, declared or not, each with the reason."""
        beside = (f"{need.name}.py" for need, _ in needs_in("setup.py", self.setup_py))
        for file in dict.fromkeys(("setup.py", *beside)):
            yield from self._imported_by(file)
        if _FINDS_TORCH.search(self.text("CMakeLists.txt")):
            yield "torch", "CMakeLists.txt looks for it"
        if "cpp_extension" in self.setup_py:
            yield "ninja", "torch compiles in parallel only with it"

    def requires_python(self) -> SpecifierSet:
        in_setup = _PYTHON_REQUIRES.search(self.setup_py)
        stated = self._table("project").get("requires-python") or (in_setup and in_setup[1])
        try:
            return SpecifierSet(str(stated or ""))
        except InvalidSpecifier:
            # The backend says what is wrong with it.
            return SpecifierSet()

    def _imported_by(self, file: str) -> Iterator[tuple[str, str]]:
        for need, is_certain in needs_in(file, self.text(file)):
            # An import of torch in a `try` usually decides whether there are kernels at all.
            if need.name in PACKAGE_OF_MODULE and (is_certain or need.name == "torch"):
                yield PACKAGE_OF_MODULE[need.name], f"{file} imports it"

    def _setup_requires(self) -> Iterator[str]:
        """A guess that saves a restart. The build backend reports any that this misses."""
        nodes: Iterable[ast.AST] = ()
        # It may be written for a newer Python than ours.
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
            nodes = ast.walk(ast.parse(self.setup_py))
        for node in nodes:
            if isinstance(node, ast.keyword) and node.arg == "setup_requires":
                with suppress(ValueError, TypeError):
                    if isinstance(listed := ast.literal_eval(node.value), list | tuple):
                        yield from map(checked_requirement, map(str, listed))

    def _table(self, name: str) -> dict[str, Any]:
        table = self.pyproject.get(name, {})
        if not isinstance(table, dict):
            raise _bad_pyproject(f"{name} is not a table")
        return table


def _bad_pyproject(fault: str) -> RefusedError:
    return RefusedError("bad-pyproject", f"pyproject.toml cannot be used: {fault}.", "Correct it.")
