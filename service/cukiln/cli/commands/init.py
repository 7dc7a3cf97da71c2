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
from cukiln.core.file_names import RECIPE_FILE

app = typer.Typer()

TEMPLATE = """\
# How cukiln builds this project. `cukiln recipe schema` describes every key.
{toolchain}
archs = {archs}  # used when the request names none

# A flag is a define that a request can switch: cukiln build --flag FAST_PATH=on,off
# [flags.FAST_PATH]
# default = false

[kernels.main]
sources = ["**/*.cu"]
include = {include}
nvcc = ["-O3", "-std=c++17", "-Xptxas=-v"]
outputs = ["cubin"]  # also ptx, fatbin, object, archive, shared, cubin-archive
"""


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(help="The project's folder.")] = Path(),
    archs: options.Archs = None,
    toolchain: options.Toolchain = None,
) -> None:
    """Write a cukiln.toml to start from."""
    file = folder / RECIPE_FILE
    text = TEMPLATE.format(
        toolchain=f"toolchain = {json.dumps(toolchain)}"
        if toolchain
        else '# toolchain = "cuda-13.0"',
        archs=json.dumps(
            [str(arch) for arch in parse_archs(resolve_native(archs or ["80", "90"]))]
        ),
        include=json.dumps(
            [".", *(name for name in ("include", "src") if (folder / name).is_dir())]
        ),
    )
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
    first = "" if any(folder.rglob("*.cu")) else "add a .cu file, then "
    command = "cukiln build" if folder == Path() else shlex.join(["cukiln", "build", str(folder)])
    terminal.say(f"Wrote {file}. Next, {first}run `{command}`.")
