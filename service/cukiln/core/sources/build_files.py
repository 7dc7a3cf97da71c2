"""Tells a project's build systems by the files in its root."""

import re
from collections.abc import Callable
from typing import Literal

BuildSystem = Literal["make", "cmake", "bazel", "meson"]
BUILD_FILES: dict[str, tuple[str, ...]] = {
    "make": ("Makefile", "makefile", "GNUmakefile"),
    "cmake": ("CMakeLists.txt",),
    "bazel": ("WORKSPACE", "WORKSPACE.bazel", "MODULE.bazel"),
    "meson": ("meson.build",),
}
"""In the order of preference."""
_BUILD_FILE = re.compile(
    r"(^|/)((GNU)?[Mm]akefile(\.\w+)?|CMakeLists\.txt|WORKSPACE|BUILD|\.bazelrc|setup\.py|"
    r"meson\.(build|options)|meson_options\.txt)$|\.(mk|cmake|bazel|bzl|wrap)$"
)


def build_systems_of(has_file: Callable[[str], object]) -> list[str]:
    """The one to use comes first."""
    found = [name for name, files in BUILD_FILES.items() if any(map(has_file, files))]
    # A Makefile beside this cache is one that CMake wrote for someone's own machine.
    if has_file("CMakeCache.txt") and "cmake" in found:
        return [name for name in found if name != "make"]
    return found


def is_build_file(path: str) -> bool:
    return _BUILD_FILE.search(path) is not None
