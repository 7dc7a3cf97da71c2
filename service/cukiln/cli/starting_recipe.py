"""The text of the recipe that `cukiln init` writes."""

import glob
import json
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

_HEAD = """\
# How cukiln builds this project. `cukiln recipe schema` describes every key.
{toolchain}
{archs}  # used when the request names none
{packages}  # from conda-forge

# A flag is a define that a request can switch: cukiln build --flag FAST_PATH=on,off
# [flags.FAST_PATH]
# default = false
"""
_KERNELS = """
[kernels.main]
sources = {sources}
include = {include}
nvcc = ["-O3", "-std=c++17", "-Xptxas=-v"]
outputs = ["cubin"]  # also ptx, fatbin, object, archive, shared, cubin-archive
"""
_DRIVER = """\
# variable = "USE_FAST_PATH"  # sets a variable of the project, in place of the define

[{system}]
"""
_MAKE_ARCHS = """\
# The Makefile's own variable for the archs; spelling = "sm" gives sm_80, "number" 80.
# archs = { variable = "GENCODE", spelling = "gencode" }
"""
_WHEEL = """\
# python = ["3.11", "3.12"]  # several Pythons, torches or toolchains make a matrix
# torch = ["2.8", "2.9"]
"""


@dataclass(frozen=True)
class StartingRecipe:
    system: str | None
    """The build system's table. None writes [kernels]."""
    archs: Sequence[str]
    toolchain: str | None
    packages: Sequence[str]
    include: Sequence[str]
    """The project's folder comes first."""
    keys: Mapping[str, object] = field(default_factory=dict)
    """More keys of the build system's table."""

    def text(self) -> str:
        # An existing project keeps its own archs until some are asked for.
        archs = self.archs or (None if self.system else ["sm_80", "sm_90"])
        text = _HEAD.format(
            toolchain=_line("toolchain", self.toolchain, "cuda-13.0"),
            archs=_line("archs", archs, ["sm_80", "sm_90"]),
            packages=_line("packages", self.packages, ["libcublas-dev"]),
        )
        if self.system is None:
            pattern = posixpath.normpath(f"{glob.escape(self.include[0])}/**/*.cu")
            return text + _KERNELS.format(sources=_toml([pattern]), include=_toml(self.include))
        keys = dict(self.keys)
        if self.system == "wheel":
            lines = _WHEEL.splitlines()
        else:
            every = "//..." if self.system == "bazel" else "all"
            lines = [
                _line("targets", keys.pop("targets", None), [every]),
                '# artifacts = ["**/*.a"]  # default: every binary that the build made',
            ]
        lines += [_line(key, value) for key, value in keys.items() if value]
        text += _DRIVER.format(system=self.system) + "".join(f"{line}\n" for line in lines)
        return text + (_MAKE_ARCHS if self.system == "make" else "")


def _line(key: str, value: object, example: object = None) -> str:
    return f"{key} = {_toml(value)}" if value else f"# {key} = {_toml(example)}"


def _toml(value: object) -> str:
    """JSON's strings, lists and booleans are TOML's too."""
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)
