"""Finds the command, runs it, and is the one place where errors are caught."""

import gc
import sys
from importlib import import_module
from typing import Annotated

import typer

from cukiln import __version__
from cukiln.cli import terminal
from cukiln.core.problems import CukilnError, ServiceError

# In the order of --help. Only the command that is run is imported, because imports take most
# of the time of a cached build.
COMMANDS = {
    "build": "build",
    "wheel": "wheel",
    "watch": "watch",
    "show": "show",
    "logs": "logs",
    "shell": "shell",
    "compile-commands": "compile_commands",
    "profile": "profile",
    "cancel": "cancel",
    "get": "get",
    "list": "list_builds",
    "kernels": "kernels",
    "diff": "diff",
    "gates": "gates",
    "runs-on": "runs_on",
    "test": "run_tests",
    "bench": "bench",
    "timings": "timings",
    "tune": "tune",
    "bisect": "bisect",
    "verify": "verify",
    "key": "key",
    "index": "index",
    "dashboard": "dashboard",
    "pin": "pin",
    "gc": "gc",
    "store": "store",
    "init": "init",
    "doctor": "doctor",
    "serve": "serve",
    "worker": "worker",
    "stop": "stop",
    "recipe": "recipe",
    "toolchain": "toolchain",
    "project": "project",
    "annotate": "annotate",
    "token": "token",
    "audit": "audit",
}


def main() -> None:
    arguments = sys.argv[1:]
    terminal.prepare()
    try:
        # Imports make no garbage, and looking for it would be a tenth of a cached build's time.
        gc.disable()
        command = typer.main.get_command(_application(arguments))
        gc.freeze()
        gc.enable()
        command.main(arguments, prog_name="cukiln")
    except CukilnError as error:
        _fail(error, arguments)
    except Exception as error:
        import traceback

        traceback.print_exc()
        cause = f"cukiln failed unexpectedly: {error!r}."
        _fail(ServiceError("internal", cause, "Report it with the lines above."), arguments)


def _application(arguments: list[str]) -> typer.Typer:
    app = typer.Typer(
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    first = arguments[0] if arguments else ""
    for name in [first] if first in COMMANDS else [] if first == "--version" else COMMANDS:
        # A module's app holds its command, or its group, under that same name.
        app.add_typer(import_module(f"cukiln.cli.commands.{COMMANDS[name]}").app)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        terminal.say(f"cukiln {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Reproducible CUDA builds: sources, archs and flags in; cubins and archives out."""


def _fail(error: CukilnError, arguments: list[str]) -> None:
    terminal.complain("error", error.cause, error.remedy)
    if "--json" in arguments:
        terminal.print_json(error.document())
    sys.exit(error.exit_status)
