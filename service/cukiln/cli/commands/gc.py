"""`cukiln gc`."""

from typing import Annotated

import typer

from cukiln.cli import options, terminal
from cukiln.client import connect
from cukiln.core.wording import count, size

app = typer.Typer()


@app.command()
def gc(
    keep_days: Annotated[
        float | None,
        typer.Option(
            metavar="N",
            help="Keep builds for N days; 0 means no age limit. Default: the service's "
            "CUKILN_KEEP_DAYS.",
        ),
    ] = None,
    keep_mb: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Shrink the store to N MiB. Default: the service's CUKILN_KEEP_MB."
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only report what would be removed.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Remove old builds and unused files (admins only).

    It is safe to run while builds are running. Pinned builds are kept.
    """
    asked = {"keep_days": keep_days, "keep_mb": keep_mb, "dry_run": dry_run}
    with connect(terminal.note) as client:
        done = client.request("POST", "/store/gc", document=asked, timeout=None)
    if as_json:
        terminal.print_json(done)
        return
    terminal.say(
        f"{'Would remove' if dry_run else 'Removed'} {count(done['removed_builds'], 'build')} and "
        f"{count(done['removed_blobs'], 'file')}, {size(done['removed_bytes'])}. "
        f"Kept: {count(done['kept_builds'], 'build')}, {size(done['kept_bytes'])}."
    )
