"""The files by which each build system is recognised."""

import re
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


def is_build_file(path: str) -> bool:
    return _BUILD_FILE.search(path) is not None
