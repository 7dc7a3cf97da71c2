"""`cukiln dashboard`."""

from typing import Annotated

import typer

from cukiln.cli import terminal
from cukiln.cli.links import signed_in
from cukiln.client import connect

app = typer.Typer()


@app.command()
def dashboard(
    build_id: Annotated[
        str | None,
        typer.Argument(metavar="[ID]", help="The build to open. Default: the list of builds."),
    ] = None,
) -> None:
    """Print a sign-in link to the web dashboard.

    The link works only once.
    """
    with connect(terminal.note) as client:
        terminal.say(
            signed_in(client, client.build(build_id).url if build_id else f"{client.url}/")
        )
