"""`cukiln bench`."""

from typing import Annotated

import typer

from cukiln.cli import options, terminal
from cukiln.cli.finishing import finish
from cukiln.client import connect

app = typer.Typer()


@app.command()
def bench(
    build_id: Annotated[str, typer.Argument(metavar="ID[:VARIANT]")],
    against: Annotated[
        str | None,
        typer.Option(
            metavar="ID[:VARIANT]", help="Runs in turn with it. Default: the build's own baseline."
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Run a finished build's benchmarks anew, without compiling again."""
    build_id, _, variant = build_id.partition(":")
    with connect(terminal.note) as client:
        build = client.bench(build_id, against, variant or None)
        finish(client, build, out=None, force=False, as_json=as_json, is_for_times=True)
