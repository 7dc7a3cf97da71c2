"""The options that a project's build files declare."""

import re
from collections.abc import Sequence
from functools import lru_cache

from cukiln.core.sources.project_files import ProjectFiles
from cukiln.core.wording import some

# Each way to declare a switch, with the value that turns it on.
_SWITCHES = {
    re.compile(r"option\s*\(\s*(\w+)\s", re.IGNORECASE): "ON",
    re.compile(r"\bset\s*\(\s*(\w+)\s+\S+\s+CACHE\s+BOOL\b", re.IGNORECASE): "ON",
    re.compile(r"\boption\s*\(\s*'([\w-]+)'[^)]{0,200}'boolean'"): "true",
    re.compile(r"\boption\s*\(\s*'([\w-]+)'[^)]{0,200}'feature'"): "enabled",
    re.compile(r"^[ \t]*(?:ifdef[ \t]+|ifeq[ \t]*\(\$\((?=\w+\), *1\)))(\w+)", re.MULTILINE): "1",
    re.compile(
        r"""\bos\.(?:getenv|environ\.get)\(\s*["'](\w*(?:FORCE|USE|WITH|BUILD|ENABLE)_\w+)"""
    ): "1",
}
_MOST_NAMED = 12
_CONDITION = re.compile(r"\bif\s*\(\s*(?:NOT\s+)?(\w+)\s*\)", re.IGNORECASE)
_NAMES_CUDA = re.compile(r"cuda|gpu|nvcc|nvidia", re.IGNORECASE)


def cuda_switches(files: ProjectFiles) -> list[str]:
    """As NAME=VALUE. The shortest name comes first, since the others tend to refine it."""
    found = {name: on for name, on in switches(files).items() if _NAMES_CUDA.search(name)}
    names = sorted(found, key=lambda name: ("cuda" not in name.lower(), len(name), name))
    return [f"{name}={found[name]}" for name in names]


def how_to_turn_cuda_on(settings: Sequence[str], more_options: str = "") -> str:
    """The remedy for a build that made no GPU code. `settings` come from `cuda_switches`."""
    names = some([each.partition("=")[0] for each in settings], _MOST_NAMED)
    return (
        f"Turn CUDA on, as with --set {settings[0]}{more_options}. "
        f"These options of the project mention CUDA: {names}."
    )


def shared_switch(files: ProjectFiles, library: str) -> str | None:
    """As NAME=VALUE, the CMake variable that chooses between this library's two kinds, if any."""
    for name in (name for text in files.build_files.values() for name in _CONDITION.findall(text)):
        words = name.upper().split("_")
        if library.upper() in words and ("SHARED" in words or "STATIC" in words):
            return f"{name}={'ON' if 'SHARED' in words else 'OFF'}"
    return None


def switches(files: ProjectFiles) -> dict[str, str]:
    return dict(pair for text in files.build_files.values() for pair in _switches_in(text))


@lru_cache(maxsize=256)
def _switches_in(text: str) -> list[tuple[str, str]]:
    """Remembered, since each build of a project asks, and few edits are to its build files."""
    return [(name, on) for form, on in _SWITCHES.items() for name in form.findall(text)]
