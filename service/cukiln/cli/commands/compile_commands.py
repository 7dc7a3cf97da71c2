"""`cukiln compile-commands`."""

from typing import Annotated

import typer

from cukiln.cli import options
from cukiln.cli.handover import exec_workstation

app = typer.Typer()


@app.command("compile-commands")
def compile_commands(
    build_id: options.BuildId,
    source: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Your copy of the sources. Default: this folder."),
    ] = None,
    variant: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The variant whose flags to use. Default: the first."),
    ] = None,
    arch: Annotated[
        str | None,
        typer.Option(
            "--arch",
            metavar="ARCH",
            help="Parse CUDA files as device code for this arch. Default: as host code.",
        ),
    ] = None,
) -> None:
    """Print a compile_commands.json for clangd.

    Its paths point to your sources and to the build's toolchain, which is installed on this machine
    if needed.
    """
    query = {"variant": variant, "arch": arch}
    exec_workstation(route="compile-commands", build_id=build_id, query=query, source=source)
