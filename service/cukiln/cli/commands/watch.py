"""`cukiln watch`."""

from pathlib import Path
from typing import Annotated

import typer

from cukiln.cli import options, terminal
from cukiln.cli.finishing import finish
from cukiln.client import connect

app = typer.Typer()


@app.command()
def watch(
    build_id: options.BuildId,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also download the artifacts to DIR.")
    ] = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Follow a build until it ends, and exit with its status."""
    with connect(terminal.note) as client:
        finish(client, client.build(build_id), out=out, force=force, as_json=as_json)
