"""`cukiln worker`."""

from typing import Annotated

import typer

from cukiln.cli.handover import become

app = typer.Typer()


@app.command()
def worker(
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Commands at once. Default: one for each core.")
    ] = None,
) -> None:
    """Work for the service of the same settings."""
    become("cukiln_worker", *(["--jobs", str(jobs)] if jobs else []))
