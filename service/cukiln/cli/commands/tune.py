"""`cukiln tune`."""

from pathlib import Path

import typer

from cukiln.cli import options, terminal
from cukiln.cli.building import BuildingCommand
from cukiln.cli.finishing import finish
from cukiln.cli.request_fields import project_fields, send_source
from cukiln.client import connect
from cukiln.client.manifest import DEFAULT_OUTPUT

app = typer.Typer()


@app.command(cls=BuildingCommand)
def tune(
    source: options.Source = None,
    recipe: options.Recipe = None,
    archs: options.Archs = None,
    flags: options.Flags = None,
    toolchain: options.Toolchain = None,
    build_system: options.BuildSystem = None,
    variables: options.Variables = None,
    targets: options.Targets = None,
    folder: options.Folder = None,
    packages: options.Packages = None,
    force_archs: options.ForceArchs = False,
    ref: options.Ref = None,
    detach: options.Detach = False,
    as_json: options.Json = False,
) -> None:
    """Find the fastest combination of flags.

    It builds each combination of the values in --flag, and ranks those that pass their tests by the
    recipe's benchmarks. It needs a worker with a GPU.
    """
    asked = project_fields(
        recipe, archs, flags, build_system, variables, targets, folder, packages, force_archs
    )
    with connect(terminal.note) as client:
        sent = send_source(client, source, ref, asked.get("recipe"), Path(DEFAULT_OUTPUT))
        build = client.submit(**asked, source=sent.reference, toolchain=toolchain, tune=True)
        if detach:
            terminal.note(f"Follow it with `cukiln watch {build.id}`.")
            terminal.print_result(build.raw, build.id, as_json)
            return
        finish(
            client, build, out=None, force=False, as_json=as_json, root=sent.root, is_for_times=True
        )
