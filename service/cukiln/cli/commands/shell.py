"""`cukiln shell`."""

from typing import Annotated

import typer

from cukiln.cli import options
from cukiln.cli.handover import become_workstation

app = typer.Typer()


@app.command()
def shell(
    build_id: options.BuildId,
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- COMMAND...]", help="Run this, and exit with its status."),
    ] = None,
    step: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="As `cukiln show` names it. Default: the failed one."),
    ] = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="The files as the step started, not as it ended.")
    ] = False,
    artifacts: Annotated[
        bool, typer.Option("--artifacts", help="Show the build's artifacts in /out/artifacts.")
    ] = False,
    gpu: Annotated[bool, typer.Option("--gpu", help="Show this machine's first GPU.")] = False,
) -> None:
    """Open a step's sandbox on this machine."""
    query = {"step": step, "fresh": str(fresh), "artifacts": str(artifacts)}
    become_workstation(
        route="sandbox", build_id=build_id, query=query, argv=command or [], wants_gpu=gpu
    )
