"""`cukiln build`."""

from pathlib import Path
from typing import Annotated

import typer

from cukiln.cli import options
from cukiln.cli.building import BuildingCommand, start_and_finish
from cukiln.cli.native import resolve_native
from cukiln.cli.request_fields import last_toolchain, recipe_fields, variables_of
from cukiln.client.manifest import DEFAULT_OUTPUT

app = typer.Typer()


@app.command(cls=BuildingCommand)
def build(
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="SOURCE",
            help="A folder, one .cu file, a tar or zip, or a git URL. Default: this folder.",
        ),
    ] = None,
    recipe: options.Recipe = None,
    archs: options.Archs = None,
    flags: options.Flags = None,
    ask: options.Ask = False,
    toolchain: options.Toolchains = None,
    build_system: options.BuildSystem = None,
    variables: options.Variables = None,
    targets: options.Targets = None,
    folder: options.Folder = None,
    packages: options.Packages = None,
    force_archs: options.ForceArchs = False,
    with_libraries: Annotated[
        bool,
        typer.Option(
            "--with-libraries", help="Publish the toolchain's libraries that the programs need."
        ),
    ] = False,
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="GLOB", help="Just the sources whose path or name matches. Repeatable."
        ),
    ] = None,
    ref: options.Ref = None,
    baseline: options.Baseline = None,
    out: options.Out = Path(DEFAULT_OUTPUT),
    force: options.Force = False,
    no_cache: options.NoCache = False,
    draft: options.Draft = False,
    dry_run: options.DryRun = False,
    detach: options.Detach = False,
    as_json: options.Json = False,
) -> None:
    """Build sources and fetch the artifacts."""
    asked = {
        **recipe_fields(recipe),
        "archs": resolve_native(archs or []),
        "flags": flags,
        "toolchain": last_toolchain(toolchain),
        "build_system": build_system,
        "variables": variables_of(variables),
        "targets": targets,
        "folder": folder,
        "packages": packages,
        "force_archs": force_archs or None,
        "with_libraries": with_libraries or None,
        "only": only,
        "baseline": baseline,
        "no_cache": no_cache,
        "draft": draft or None,
    }
    start_and_finish(
        asked,
        source,
        ref,
        out=out,
        force=force,
        ask=ask,
        dry_run=dry_run,
        detach=detach,
        as_json=as_json,
    )
