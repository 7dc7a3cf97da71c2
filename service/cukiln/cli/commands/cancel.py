"""`cukiln cancel`."""

import typer

from cukiln.cli import options, summary, terminal
from cukiln.client import connect

app = typer.Typer()


@app.command()
def cancel(build_id: options.BuildId, as_json: options.Json = False) -> None:
    """Cancel a build. Its finished compiles stay cached."""
    with connect(terminal.note) as client:
        build = client.cancel(build_id)
    terminal.print_result(build.raw, summary.outcome(build), as_json)
