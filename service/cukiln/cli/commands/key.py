"""`cukiln key`."""

import typer

from cukiln.cli import terminal
from cukiln.client import connect
from cukiln.client.verifying import signing_key

app = typer.Typer()


@app.command()
def key() -> None:
    """Print the public key that verifies the service's bundles."""
    with connect(terminal.note) as client:
        terminal.say(signing_key(client).decode(errors="replace"), end="")
