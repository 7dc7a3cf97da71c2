"""`cukiln init`."""

import json
import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from cukiln.cli import options, terminal
from cukiln.cli.native import resolve_native
from cukiln.client import ConflictError, RefusedError
from cukiln.core.arch import parse_archs
from cukiln.core.build_files import build_system_of
from cukiln.core.file_names import RECIPE_FILE

app = typer.Typer()

_HEAD = """\
# How cukiln builds this project. `cukiln recipe schema` describes every key.
{toolchain}
{archs}  # used when the request names none
# packages = ["libcublas-dev"]  # from conda-forge

# A flag is a define that a request can switch: cukiln build --flag FAST_PATH=on,off
# [flags.FAST_PATH]
# default = false
"""
_KERNELS = """
[kernels.main]
sources = ["**/*.cu"]
include = {include}
nvcc = ["-O3", "-std=c++17", "-Xptxas=-v"]
outputs = ["cubin"]  # also ptx, fatbin, object, archive, shared, cubin-archive
"""
_DRIVER = """\
# variable = "USE_FAST_PATH"  # sets a variable of the project, in place of the define

[{system}]
# targets = ["{target}"]
# artifacts = ["**/*.a"]  # default: every binary that the build made
"""
_MAKE_ARCHS = """\
# The Makefile's own variable for the archs; spelling = "sm" gives sm_80, "number" 80.
# archs = { variable = "GENCODE", spelling = "gencode" }
"""


def _recipe(folder: Path, system: str | None, archs: list[str], toolchain: str | None) -> str:
    chosen = [str(arch) for arch in parse_archs(resolve_native(archs or ["80", "90"]))]
    text = _HEAD.format(
        toolchain=f"{'' if toolchain else '# '}toolchain = {json.dumps(toolchain or 'cuda-13.0')}",
        # An existing project keeps its own archs until some are asked for.
        archs=f"{'# ' if system and not archs else ''}archs = {json.dumps(chosen)}",
    )
    if system is None:
        folders = [name for name in ("include", "src") if (folder / name).is_dir()]
        return text + _KERNELS.format(include=json.dumps([".", *folders]))
    text += _DRIVER.format(system=system, target="//..." if system == "bazel" else "all")
    return text + (_MAKE_ARCHS if system == "make" else "")


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(help="The project's folder.")] = Path(),
    archs: options.Archs = None,
    toolchain: options.Toolchain = None,
) -> None:
    """Write a cukiln.toml to start from."""
    file = folder / RECIPE_FILE
    system = build_system_of(lambda name: (folder / name).is_file())
    text = _recipe(folder, system, archs or [], toolchain)
    if os.path.lexists(file):
        raise ConflictError(
            "recipe-exists", f"{file} exists already.", "Edit it, or remove it first."
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    except OSError as error:
        raise RefusedError(
            "output-not-writable",
            f"{file} cannot be written: {error.strerror}.",
            "Name another folder.",
        ) from error
    first = "" if system or any(folder.rglob("*.cu")) else "add a .cu file, then "
    command = "cukiln build" if folder == Path() else shlex.join(["cukiln", "build", str(folder)])
    found = f", for the project's own {system} build" if system else ""
    terminal.say(f"Wrote {file}{found}. Next, {first}run `{command}`.")
