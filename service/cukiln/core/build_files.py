"""Tells a project's build system by the files in its root."""

from collections.abc import Callable

BUILD_FILES = {
    "make": ("Makefile", "makefile", "GNUmakefile"),
    "cmake": ("CMakeLists.txt",),
    "bazel": ("WORKSPACE", "WORKSPACE.bazel", "MODULE.bazel"),
}


def build_system_of(has_file: Callable[[str], object]) -> str | None:
    # A Makefile beside this cache is one that CMake wrote for someone's own machine.
    if has_file("CMakeCache.txt") and has_file("CMakeLists.txt"):
        return "cmake"
    return next((name for name, files in BUILD_FILES.items() if any(map(has_file, files))), None)
