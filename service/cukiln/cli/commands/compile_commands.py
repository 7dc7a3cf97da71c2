"""`cukiln compile-commands`."""

from typing import Annotated

import typer

from cukiln.cli import options
from cukiln.cli.handover import become_workstation

app = typer.Typer()


@app.command("compile-commands")
def compile_commands(
    build_id: options.BuildId,
    source: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Your copy of what was built. Default: this folder."),
    ] = None,
    variant: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the first.")] = None,
    arch: Annotated[
        str | None,
        typer.Option("--arch", metavar="ARCH", help="Read CUDA as this GPU's compile sees it."),
    ] = None,
) -> None:
    """Print compile_commands.json, for clangd on this machine."""
    query = {"variant": variant, "arch": arch}
    become_workstation(route="compile-commands", build_id=build_id, query=query, source=source)
