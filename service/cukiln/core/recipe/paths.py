"""A recipe's `[paths]`: the paths and program names that a project hard-codes, as links."""

import posixpath
import re
from collections.abc import Mapping
from typing import Annotated

from pydantic import AfterValidator, Field

from cukiln.core.sandbox import CUDA, OUTPUTS, SOURCES, TOOLCHAIN

MAX_PATHS = 256
_PROGRAM = re.compile(r"\w[\w.+-]{0,199}", re.ASCII)
_PATH = re.compile(r"(?=.{,1000}$)(/[^/\x00-\x1f]{1,200})+/?")
# What the sandbox mounts, and what its supervisor is loaded from.
_FIXED = (
    *(SOURCES, OUTPUTS, TOOLCHAIN, "/tmp", "/proc", "/dev", "/sys", "/etc", "/lib64", "/usr/lib64"),
    *("/usr/local/lib/cukiln", f"{CUDA}/bin/nvcc", "/usr/bin/nvcc"),
    *(f"{CUDA}/{folder}" for folder in ("include", "lib64", "nvvm", "targets")),
)


def links_of(paths: Mapping[str, str]) -> dict[str, str]:
    """Each link's absolute path and target. Raises ValueError for a map that cannot be made."""
    links = {}
    for name, target in paths.items():
        path = _absolute(name, "/usr/local/bin")
        links[path] = _absolute(target, f"{CUDA}/bin" if target == "nvcc" else "/usr/bin")
        if fixed := [each for each in _FIXED if _within(path, each) or _within(each, path)]:
            raise ValueError(f"{name} cannot be mapped, since the sandbox reserves {fixed[0]}")
        if name == "nvcc" or _within(links[path], path):
            raise ValueError(f"{name} cannot be mapped to {target}")
    for path in links:
        if outer := [each for each in links if each != path and _within(path, each)]:
            raise ValueError(f"{path} is inside {outer[0]}, which is mapped too; map only one")
    return links


def _absolute(name: str, folder: str) -> str:
    if _PROGRAM.fullmatch(name):
        return f"{folder}/{name}"
    if not _PATH.fullmatch(name) or {".", ".."} & set(name.split("/")):
        raise ValueError(f"{name[:200]!r} is neither a plain absolute path nor a program's name")
    path = posixpath.normpath(name)
    return f"/usr{path}" if _within(path, "/bin") else path


def _within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def _checked(paths: dict[str, str]) -> dict[str, str]:
    links_of(paths)
    return paths


PathMap = Annotated[dict[str, str], Field(max_length=MAX_PATHS), AfterValidator(_checked)]
