"""`cukiln worker`."""

import os
from typing import Annotated

import typer

from cukiln.cli import terminal
from cukiln.cli.handover import exec_module
from cukiln.client.local.files import read_record
from cukiln.folders import home_folder

app = typer.Typer()


@app.command()
def worker(
    jobs: Annotated[
        int | None, typer.Option(min=1, help="How many jobs to run at once. Default: one per core.")
    ] = None,
) -> None:
    """Run a worker in the foreground.

    It joins the service that has the same CUKILN_HOME or, in a farm, the same CUKILN_DATABASE_URL,
    CUKILN_BROKER_URL and CUKILN_STORE_URL.
    """
    if not os.environ.get("CUKILN_BROKER_URL") and read_record(home_folder()) is None:
        terminal.complain(
            "warning",
            f"No service runs in {home_folder()}, so this worker waits for one.",
            "Start `cukiln serve`, or set the variables that join a farm: see docs/storage.md.",
        )
    exec_module("cukiln_worker", *(["--jobs", str(jobs)] if jobs else []))
