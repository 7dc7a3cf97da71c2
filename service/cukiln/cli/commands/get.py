"""`cukiln get`."""

from pathlib import Path

import typer

from cukiln.cli import options, summary, terminal
from cukiln.cli.following import follow
from cukiln.client import connect, download
from cukiln.client.manifest import DEFAULT_OUTPUT

app = typer.Typer()


@app.command()
def get(
    build_id: options.BuildId,
    out: options.Out = Path(DEFAULT_OUTPUT),
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Fetch a build's artifacts, once it has ended."""
    with connect(terminal.note) as client:
        build = follow(client, client.build(build_id), out, as_json)
        artifacts = download(client, build.id, out, force=force, notify=terminal.warn)
    if build.status != "succeeded":
        terminal.warn(f"{summary.outcome(build)} Only what it finished was fetched.")
    if as_json:
        terminal.print_json(build.raw)
    else:
        summary.print_artifacts(artifacts, out)
