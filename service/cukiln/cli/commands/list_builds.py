"""`cukiln list`."""

from itertools import islice
from typing import Annotated

import typer

from cukiln.cli import options, terminal
from cukiln.client import connect

app = typer.Typer()


@app.command("list")
def list_builds(
    limit: Annotated[int, typer.Option(min=1, help="How many to list.")] = 20,
    as_json: options.Json = False,
) -> None:
    """List the newest builds."""
    with connect(terminal.note) as client:
        builds = list(islice(client.builds(page_size=limit), limit))
    if as_json:
        terminal.print_items(builds)
    elif not builds:
        terminal.note("No builds yet. Try `cukiln build --recipe attention`.")
    else:
        rows = [
            (
                build.id,
                build.status,
                terminal.moment(build.created_at),
                f"{build.compiles.done}/{build.compiles.total}",
                build.source.name,
                " ".join(build.archs),
            )
            for build in builds
        ]
        terminal.print_table([("ID", "STATUS", "CREATED", "COMPILES", "SOURCE", "ARCHS"), *rows])
