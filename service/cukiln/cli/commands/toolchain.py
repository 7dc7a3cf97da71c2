"""`cukiln toolchain …`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from cukiln.cli import options, terminal
from cukiln.cli.handover import exec_module
from cukiln.client import RefusedError, connect
from cukiln.core import wording
from cukiln.core.sources.file_names import RECIPE_FILE

app = typer.Typer()
group = typer.Typer(help="List, lock, install and export toolchains.", no_args_is_help=True)
app.add_typer(group, name="toolchain")

_TAG = re.compile(r"([a-z0-9.-]+:\d+/)?[a-z0-9]+([._/-]+[a-z0-9]+)*(:\w[\w.-]{0,127})?", re.ASCII)
_Name = Annotated[str, typer.Argument(help="A toolchain such as cuda-13.0, or a cukiln.lock file.")]


@group.command("list")
def list_toolchains(as_json: options.Json = False) -> None:
    """List the service's toolchains and their archs."""
    with connect(terminal.note) as client:
        toolchains = list(client.toolchains())
    rows = [
        (
            each.name,
            each.nvcc,
            wording.size(each.download_bytes),
            " ".join(arch.removeprefix("sm_") for arch in each.archs),
        )
        for each in toolchains
    ]
    terminal.print_list(toolchains, [("NAME", "NVCC", "DOWNLOAD", "ARCHS"), *rows], as_json)


@group.command()
def lock(
    recipe: Annotated[Path, typer.Argument(help="A recipe, or its folder.")] = Path(RECIPE_FILE),
) -> None:
    """Pin a recipe's packages in cukiln.lock.

    For a wheel, its build requirements are pinned too. Commit the file with the recipe.
    """
    file = recipe / RECIPE_FILE if recipe.is_dir() else recipe
    if not file.is_file():
        raise RefusedError(
            "no-recipe", f"There is no file {file}.", "Name the recipe; `cukiln init` writes one."
        )
    exec_module("cukiln.processes.lock_recipe", str(file))


@group.command()
def install(name: _Name) -> None:
    """Install a toolchain on this machine ahead of time."""
    exec_module("cukiln_worker.toolchains.install", name)


@group.command()
def export(
    name: _Name,
    tag: Annotated[str, typer.Option(help="The image's name. Default: cukiln:NAME.")] = "",
    out: Annotated[Path | None, typer.Option(help="Also write a file for `docker load`.")] = None,
) -> None:
    """Export a toolchain as a Docker image."""
    if tag and not _TAG.fullmatch(tag):
        raise RefusedError(
            "bad-tag",
            f"{tag!r} is not a valid image name.",
            "Use a lower-case name, such as team/cuda:13.0.",
        )
    if out and (out.is_dir() or not out.parent.is_dir()):
        raise RefusedError(
            "bad-out", f"{out} cannot be written.", "Name a file in a folder that exists."
        )
    exec_module("cukiln_worker.toolchains.export", name, tag, str(out or ""))
