"""`cukiln build`."""

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from cukiln.cli import interview, options, summary, terminal
from cukiln.cli.finishing import finish
from cukiln.cli.links import build_link
from cukiln.cli.native import resolve_native
from cukiln.cli.problem_printer import ProblemPrinter
from cukiln.cli.request_fields import (
    recipe_fields,
    send_source,
    variables_of,
    warn_of_unread_recipe,
)
from cukiln.client import RefusedError, connect
from cukiln.client.manifest import DEFAULT_OUTPUT

app = typer.Typer()


class _Command(TyperCommand):
    """With --json, even a mistyped option is reported as a JSON problem document."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        as_json = "--json" in args
        try:
            return super().parse_args(ctx, args)
        except typer.TyperException as error:
            if not as_json:
                raise
            remedy = "`cukiln build --help` lists the options."
            raise RefusedError("usage", error.format_message(), remedy) from error


@app.command(cls=_Command)
def build(
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="SOURCE",
            help="A folder, one .cu file, a tar or zip, or a git URL. Default: this folder.",
        ),
    ] = None,
    recipe: Annotated[
        str | None,
        typer.Option(metavar="NAME|FILE", help="Default: the source's cukiln.toml, if it has one."),
    ] = None,
    archs: options.Archs = None,
    flags: Annotated[
        list[str] | None,
        typer.Option(
            "--flag",
            metavar="NAME[=V[,V...]]",
            help="NAME alone is on; on,off builds both. Repeatable.",
        ),
    ] = None,
    ask: Annotated[
        bool, typer.Option("--ask", help="Prompt for archs and flags; print the same as a command.")
    ] = False,
    toolchain: options.Toolchain = None,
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
    ref: Annotated[
        str | None, typer.Option(metavar="NAME", help="The branch, tag or commit of a git URL.")
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="ID", help="The build that gates compare with.")
    ] = None,
    out: options.Out = Path(DEFAULT_OUTPUT),
    force: options.Force = False,
    no_cache: Annotated[bool, typer.Option("--no-cache", help="Compile everything anew.")] = False,
    draft: Annotated[
        bool,
        typer.Option("--draft", help="May reuse a compile whose front end saw nothing new."),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the resolved request; build nothing.")
    ] = False,
    detach: Annotated[bool, typer.Option("--detach", help="Print the id and do not wait.")] = False,
    as_json: options.Json = False,
) -> None:
    """Build sources and fetch the artifacts."""
    asked: dict[str, Any] = {
        **recipe_fields(recipe),
        "archs": resolve_native(archs or []),
        "flags": flags,
        "toolchain": toolchain,
        "build_system": build_system,
        "variables": variables_of(variables),
        "targets": targets,
        "folder": folder,
        "packages": packages,
        "force_archs": force_archs or None,
        "with_libraries": with_libraries or None,
        "baseline": baseline,
        "no_cache": no_cache,
        "draft": draft or None,
    }
    if not (dry_run or detach):
        _check_out(out)
    if source and recipe is None:
        warn_of_unread_recipe(source)
    with connect(terminal.note) as client:
        sent = send_source(client, source, ref, asked.get("recipe"), out)
        asked |= {"source": sent.reference, "only": only or sent.only}
        if ask:
            answers = interview.ask(client, asked)
            asked |= {
                "archs": [*asked["archs"], *answers.archs],
                "flags": [*(flags or []), *answers.flags],
            }
            # With --json or --detach a script reads stdout, so the command goes to stderr.
            show = terminal.note if as_json or detach else terminal.say
            terminal.note("The same without questions:")
            show(answers.command(sys.argv[1:]))
        if dry_run:
            resolved = client.resolve(**asked)
            ProblemPrinter(sent.root).print_new(resolved)
            if as_json:
                terminal.print_json(resolved.raw)
            else:
                summary.print_request(resolved)
            return
        started = client.submit(**asked)
        if not detach:
            finish(client, started, out=out, force=force, as_json=as_json, root=sent.root)
        terminal.note(f"Build {started.id}  {build_link(client, started)}")
        terminal.note(f"Follow it with `cukiln watch {started.id} --out {shlex.quote(str(out))}`.")
        terminal.print_result(started.raw, started.id, as_json)


def _check_out(out: Path) -> None:
    """Refuses an unwritable output folder now, and not after a build that may take hours."""
    nearest = next(path for path in (out, *out.absolute().parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise RefusedError(
            "output-not-writable",
            f"The artifacts cannot go to {out}: {nearest} is not a folder that you may write to.",
            "Choose another with --out.",
        )
