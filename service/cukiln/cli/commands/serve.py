"""`cukiln serve`."""

from typing import Annotated

import typer

from cukiln.cli.handover import exec_module

app = typer.Typer()


@app.command()
def serve(
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port to listen on; 0 picks a free one.")
    ] = 8750,
    host: Annotated[
        str, typer.Option(help="The address to listen on; 0.0.0.0 accepts other machines.")
    ] = "127.0.0.1",
    no_worker: Annotated[
        bool, typer.Option("--no-worker", help="Start no worker. Add workers with `cukiln worker`.")
    ] = False,
) -> None:
    """Run the service and a worker in the foreground."""
    exec_module(
        "cukiln.processes", f"--host={host}", f"--port={port}", *["--no-worker"] * no_worker
    )
