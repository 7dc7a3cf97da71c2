"""`cukiln logs`."""

from typing import Annotated

import typer

from cukiln.cli import options, terminal
from cukiln.client import connect

app = typer.Typer()


@app.command()
def logs(
    build_id: options.BuildId,
    step: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Print only this step's log. `cukiln show` lists the steps."
        ),
    ] = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing until the build ends.")
    ] = False,
) -> None:
    """Print the output of a build's compilers and tests."""
    with connect(terminal.note) as client:
        for text in client.log(build_id, step, follow):
            terminal.say(text, end="")
        for each in () if step else client.build(build_id).builds:
            terminal.say(f"=== {each.label} (build {each.id})")
            for text in client.log(each.id):
                terminal.say(text, end="")
