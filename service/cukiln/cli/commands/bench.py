"""`cukiln bench`."""

from typing import Annotated

import typer

from cukiln.cli import options, terminal
from cukiln.cli.finishing import finish
from cukiln.client import connect

app = typer.Typer()


@app.command()
def bench(
    build_id: options.BuildOrVariant,
    against: Annotated[
        str | None,
        typer.Option(
            metavar="ID[:VARIANT]",
            help="The build to compare with. The two are run alternately on one GPU. Default: the "
            "build's own baseline.",
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Run a finished build's benchmarks again.

    Nothing is compiled again. It needs a worker with a GPU.
    """
    build_id, _, variant = build_id.partition(":")
    with connect(terminal.note) as client:
        build = client.bench(build_id, against, variant or None)
        finish(client, build, out=None, force=False, as_json=as_json, is_for_times=True)
