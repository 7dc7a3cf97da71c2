"""What `build` and `wheel` do once their options are the fields of a request."""

import shlex
import sys
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperCommand

from cukiln.cli import interview, summary, terminal
from cukiln.cli.finishing import document_of, finish
from cukiln.cli.help_layout import write_sections
from cukiln.cli.links import build_link
from cukiln.cli.problem_printer import ProblemPrinter
from cukiln.cli.request_fields import send_source, wants_history, warn_of_unread_recipe
from cukiln.client import RefusedError, connect
from cukiln.folders import is_writable_folder, nearest_existing

# An option that is not listed here is the command's own, and is shown first.
_OPTIONS_BY_PURPOSE = {
    "What to build": "--arch --flag --recipe --toolchain --package --ref --only --ask",
    "For a project's own build system": "--build-system --folder --target --set --force-archs",
    "How to build": "--baseline --no-cache --draft --dry-run --detach",
    "Output": "--out --force --with-libraries --json --help",
}


class BuildingCommand(TyperCommand):
    """A command that starts builds, and so has many options."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        parameters = self.get_params(ctx)
        rows = {
            max(each.opts, key=len): row
            for each in parameters
            if (row := each.get_help_record(ctx))
        }
        arguments = [rows.pop(name) for name in list(rows) if not name.startswith("-")]
        shared = {
            purpose: [rows.pop(name) for name in names.split() if name in rows]
            for purpose, names in _OPTIONS_BY_PURPOSE.items()
        }
        write_sections(formatter, {"Arguments": arguments, "Options": rows.values(), **shared})

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """With --json, even a mistyped option is reported as a JSON problem document."""
        as_json = "--json" in args
        try:
            return super().parse_args(ctx, args)
        except typer.TyperException as error:
            if not as_json:
                raise
            remedy = f"`cukiln {self.name} --help` lists the options."
            raise RefusedError("usage", error.format_message(), remedy) from error


def start_and_finish(
    asked: dict[str, Any],
    source: str | None,
    ref: str | None,
    *,
    out: Path,
    force: bool,
    ask: bool,
    dry_run: bool,
    detach: bool,
    as_json: bool,
) -> None:
    if not (dry_run or detach):
        _check_out(out)
    if source and not {"recipe", "recipe_text"} & asked.keys():
        warn_of_unread_recipe(source)
    is_wheel = "wheel" in asked
    has_history = is_wheel and wants_history(source, asked["folder"])
    with connect(terminal.note) as client:
        sent = send_source(client, source, ref, asked.get("recipe"), out, has_history)
        asked |= {"source": sent.reference, "only": asked.get("only") or sent.only}
        if ask:
            answers = interview.ask(client, asked)
            asked |= {
                "archs": [*asked["archs"], *answers.archs],
                "flags": [*(asked["flags"] or []), *answers.flags],
            }
            # With --json or --detach a script reads stdout, so the command goes to stderr.
            show = terminal.note if as_json or detach else terminal.say
            terminal.note("To run the same build without questions:")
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
            finish(
                client,
                started,
                out=out,
                force=force,
                as_json=as_json,
                root=sent.root,
                is_wheel=is_wheel,
            )
        terminal.note(f"Build {started.id}  {build_link(client, started)}")
        terminal.note(f"Follow it with `cukiln watch {started.id} --out {shlex.quote(str(out))}`.")
        terminal.print_result(document_of(started, is_wheel), started.id, as_json)


def _check_out(out: Path) -> None:
    """Refuses an unwritable output folder now, and not after a build that may take hours."""
    nearest = nearest_existing(out)
    if not is_writable_folder(nearest):
        raise RefusedError(
            "output-not-writable",
            f"The artifacts cannot be written to {out}: {nearest} is not a writable folder.",
            "Choose another folder with --out.",
        )
