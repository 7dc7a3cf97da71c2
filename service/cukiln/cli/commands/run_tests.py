"""`cukiln test`."""

from pathlib import Path
from typing import Annotated

import typer

from cukiln.cli import options, terminal
from cukiln.cli.finishing import finish
from cukiln.client import Build, connect
from cukiln.client.calls import build_path

app = typer.Typer()


@app.command("test")
def run_tests(
    build_id: options.BuildId,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Download the artifacts and test reports to DIR."),
    ] = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Run a finished build's tests, without compiling again.

    Tests that have already passed are not repeated.
    """
    with connect(terminal.note) as client:
        build = Build.parse(client.request("POST", f"{build_path(build_id)}/tests"))
        finish(client, build, out=out, force=force, as_json=as_json)
