"""`cukiln shell`."""

from typing import Annotated

import typer

from cukiln.cli import options
from cukiln.cli.handover import exec_workstation

app = typer.Typer()


@app.command()
def shell(
    build_id: options.BuildId,
    command: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[-- COMMAND...]", help="Run this instead of a shell, and exit with its status."
        ),
    ] = None,
    step: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The step, as `cukiln show` names it. Default: the first that failed.",
        ),
    ] = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Show the files as they were before the step ran.")
    ] = False,
    artifacts: Annotated[
        bool, typer.Option("--artifacts", help="Put the build's artifacts in /out/artifacts.")
    ] = False,
    gpu: Annotated[
        bool, typer.Option("--gpu", help="Give the sandbox this machine's first GPU.")
    ] = False,
) -> None:
    """Open a shell in a build step's sandbox.

    The sandbox runs on this machine, with the step's toolchain, files and environment.
    """
    query = {"step": step, "fresh": str(fresh), "artifacts": str(artifacts)}
    exec_workstation(
        route="sandbox", build_id=build_id, query=query, argv=command or [], wants_gpu=gpu
    )
