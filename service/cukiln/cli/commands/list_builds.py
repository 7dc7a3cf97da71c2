"""`cukiln list`."""

from itertools import islice
from typing import Annotated

import typer

from cukiln.cli import options, progress, terminal
from cukiln.client import connect

app = typer.Typer()


@app.command("list")
def list_builds(
    limit: Annotated[int, typer.Option(min=1, help="How many builds to list.")] = 20,
    as_json: options.Json = False,
) -> None:
    """List the newest builds."""
    with connect(terminal.note) as client:
        builds = list(islice(client.builds(page_size=limit), limit))
    if not builds and not as_json:
        terminal.note("No builds yet. Try `cukiln build --recipe attention`.")
    else:
        rows = [
            (
                build.id,
                f"{build.status} (draft)" if build.draft else build.status,
                terminal.moment(build.created_at),
                f"{build.compiles.done} so far"
                if progress.totals_may_grow(build)
                else f"{build.compiles.done}/{build.compiles.total}",
                build.source.name,
                " ".join(build.archs),
            )
            for build in builds
        ]
        heading = ("ID", "STATUS", "CREATED", "COMPILES", "SOURCE", "ARCHS")
        terminal.print_list(builds, [heading, *rows], as_json)
