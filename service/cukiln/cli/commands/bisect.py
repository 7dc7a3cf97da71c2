"""`cukiln bisect`."""

from dataclasses import asdict
from typing import Annotated

import typer

from cukiln.cli import options, terminal
from cukiln.cli.building import BuildingCommand
from cukiln.cli.following import follow
from cukiln.cli.request_fields import project_fields
from cukiln.client import bisect, connect

app = typer.Typer()


@app.command("bisect", cls=BuildingCommand)
def find_first_bad(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="A folder in a git repository, or a git URL.")
    ],
    good: Annotated[
        str, typer.Option(metavar="REF", help="A commit that passes. It is the gates' baseline.")
    ],
    bad: Annotated[str, typer.Option(metavar="REF", help="A later commit that fails.")],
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
    as_json: options.Json = False,
) -> None:
    """Find the first commit that fails a gate, test or build.

    It builds commits between --good and --bad, and does not change your checkout.
    """
    asked = project_fields(
        recipe, archs, flags, build_system, variables, targets, folder, packages, force_archs
    )
    with connect(terminal.note) as client:
        found = bisect(
            client,
            source,
            good,
            bad,
            notify=terminal.note,
            wait=lambda build: follow(client, build, None, as_json),
            toolchain=toolchain,
            **asked,
        )
    if as_json:
        terminal.print_json(asdict(found))
    elif found.first_bad:
        culprit = next(each for each in found.tried if each.commit == found.first_bad)
        terminal.say(f"The first commit that fails {found.sought} is {culprit.commit}")
        terminal.say(f"  {terminal.one_line(culprit.subject)}\n\n{culprit.reason}")
        if culprit.build:
            terminal.say(f"\nSee its build with `cukiln show {culprit.build}`.")
    else:
        terminal.say(f"The first commit that fails {found.sought} is one of these:")
        tried = [each for each in found.tried if each.commit in found.candidates]
        terminal.print_table(((e.commit, e.verdict, e.subject) for e in tried), indent="  ")
    raise typer.Exit(0 if found.first_bad else 1)
