"""`cukiln build`."""

from pathlib import Path
from typing import Annotated

import typer

from cukiln.cli import options
from cukiln.cli.building import BuildingCommand, start_and_finish
from cukiln.cli.help_layout import examples
from cukiln.cli.request_fields import last_toolchain, project_fields
from cukiln.client.manifest import DEFAULT_OUTPUT

app = typer.Typer()
_EXAMPLES = examples(
    "cukiln build kernel.cu --arch 80,90a",
    "cukiln build --recipe attention --arch 80 --flag STORE_P=on,off",
    "cukiln build my-cmake-project --arch native --set BUILD_TESTING=OFF",
    "cukiln build https://example.com/team/kernels.git --ref v1.2",
)


@app.command(cls=BuildingCommand, epilog=_EXAMPLES)
def build(
    source: options.Source = None,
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
            "--with-libraries",
            help="Add the toolchain's shared libraries that the built programs need to the "
            "artifacts.",
        ),
    ] = False,
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="GLOB", help="Compile only the sources whose path or name matches. Repeatable."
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
    """Build CUDA sources and download the artifacts.

    It builds plain .cu files, a project with a recipe (cukiln.toml), or a Make, CMake, Meson or
    Bazel project.
    """
    asked = project_fields(
        recipe, archs, flags, build_system, variables, targets, folder, packages, force_archs
    )
    asked |= {
        "toolchain": last_toolchain(toolchain),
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
