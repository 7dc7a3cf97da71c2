"""`cukiln get`."""

from pathlib import Path
from typing import Annotated

import typer

from cukiln.cli import options, summary, terminal
from cukiln.cli.following import follow
from cukiln.client import RefusedError, connect, download
from cukiln.client.bundles import download_bundle
from cukiln.client.manifest import DEFAULT_OUTPUT
from cukiln.core import wording

app = typer.Typer()


@app.command()
def get(
    build_id: options.BuildId,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help=f"Write the artifacts to DIR/<variant>/. Default: {DEFAULT_OUTPUT}. "
            "With --bundle, give a folder (default: this one) or a file name that ends in .tar.",
        ),
    ] = None,
    bundle: Annotated[
        bool,
        typer.Option("--bundle", help="Download one signed tar, which `cukiln verify` checks."),
    ] = False,
    sources: Annotated[
        bool, typer.Option("--sources", help="Include the sources in the bundle.")
    ] = False,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Download a build's artifacts, or its signed bundle.

    If the build is still running, this waits for it to end.
    """
    if bundle:
        _get_bundle(build_id, out or Path(), sources, force, as_json)
        return
    if sources:
        raise RefusedError("bad-option", "--sources works only with --bundle.", "Add --bundle.")
    out = out or Path(DEFAULT_OUTPUT)
    with connect(terminal.note) as client:
        build = follow(client, client.build(build_id), out, as_json)
        artifacts = download(client, build, out, force=force, notify=terminal.warn)
    if build.status != "succeeded":
        terminal.warn(f"{summary.outcome(build)} Only its finished artifacts were fetched.")
    summary.warn_of_draft(build)
    if as_json:
        terminal.print_json(build.raw)
    else:
        summary.print_artifacts(artifacts, out)


def _get_bundle(build_id: str, out: Path, sources: bool, force: bool, as_json: bool) -> None:
    with connect(terminal.note) as client:
        build = follow(client, client.build(build_id), None, as_json)
        target = out if out.suffix == ".tar" else out / f"cukiln-{build.id}.tar"
        download_bundle(client, build.id, target, sources=sources, force=force)
    text = f"{target} ({wording.size(target.stat().st_size)})"
    terminal.print_result({**build.raw, "bundle": str(target)}, text, as_json)
