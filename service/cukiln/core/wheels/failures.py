"""Reads from a failed wheel build's log what it lacked."""

import re
from collections.abc import Collection, Iterator

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cukiln.core.recipe.wheel import checked_requirement
from cukiln.core.wheels.project import PACKAGE_OF_MODULE, name_of

LAST_FOR_CPP17 = "torch<2.14"

_STANDARD = re.compile(r"-std=(?:c|gnu)\+\+(\d\d)\b")
_ERROR_IN_TORCH = re.compile(r"/torch/include/\S+: (fatal )?error")
_ASKED = re.compile(r"^cukiln: the backend requires (.+)$", re.MULTILINE)
"""The sandbox's build_wheel.py prints it."""
_NO_MODULE = re.compile(r"^\s*ModuleNotFoundError: No module named '(\w+)'", re.MULTILINE)

_NO_CMAKE_PACKAGE = re.compile(
    r'CMake Error at .*\n(?:.*\n){0,6}?.*file provided by\s+"(Torch|pybind11|nanobind)"'
)


def lacking_requirements(log: str, required: Collection[str]) -> dict[str, str]:
    """Those that are safe to add, each with the reason."""
    names = set(map(name_of, required))
    modules = (*missing_modules(log), *map(str.lower, _NO_CMAKE_PACKAGE.findall(log)))
    known = map(PACKAGE_OF_MODULE.get, modules)
    imported = {
        package: "the build asks for it"
        for package in filter(None, known)
        if package not in required
        and (name_of(package) not in names or name_of(package) != package)
    }
    asked = {each: "the backend asks for it" for each in _asked(log) if each not in required}
    return asked or imported


def is_too_old_for_torch(log: str, torch: str | None) -> bool:
    """Whether a compile that asked for C++17 or older failed in headers that need C++20."""
    if not torch or Version(torch) in SpecifierSet(LAST_FOR_CPP17.removeprefix("torch")):
        return False
    standards = (_STANDARD.findall(line)[-1:] for line in log.splitlines())
    return bool(_ERROR_IN_TORCH.search(log)) and any(
        int(n) < 20 for last in standards for n in last
    )


def missing_modules(log: str) -> list[str]:
    return list(dict.fromkeys(_NO_MODULE.findall(log)))


def _asked(log: str) -> Iterator[str]:
    for text in _ASKED.findall(log):
        try:
            yield checked_requirement(text)
        except ValueError:
            continue
