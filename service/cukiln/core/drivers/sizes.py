"""Finds where a project has CMake or Meson use the size of a file that they need not open."""

import re

_ASKS_FOR_SIZES = {
    re.compile(r"(^|/)CMakeLists\.txt$|\.cmake(\.in)?$"): re.compile(rb"\b(?i:file)\s*\(\s*SIZE\b"),
    re.compile(r"(^|/)meson\.build$"): re.compile(rb"\.size\s*\("),
}


def size_question(path: str) -> re.Pattern[bytes] | None:
    """The pattern of a command that reads a file's size, in a build file of this name."""
    return next((ask for name, ask in _ASKS_FOR_SIZES.items() if name.search(path)), None)
