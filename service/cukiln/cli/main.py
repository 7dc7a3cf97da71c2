"""Finds the command, runs it, and is the one place where errors are caught."""

import gc
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from cukiln import __version__
from cukiln.cli import terminal
from cukiln.cli.help_layout import write_sections
from cukiln.core.problems import CukilnError, ServiceError

# The sections of --help, with each command's module in cukiln.cli.commands. Only the command that
# is run is imported, because imports take most of the time of a cached build.
COMMANDS_BY_JOB = {
    "Build": {
        "build": "build",
        "wheel": "wheel",
        "watch": "watch",
        "get": "get",
        "cancel": "cancel",
    },
    "Inspect a build": {
        "list": "list_builds",
        "show": "show",
        "logs": "logs",
        "dashboard": "dashboard",
        "profile": "profile",
        "shell": "shell",
        "compile-commands": "compile_commands",
    },
    "Check kernels": {
        "kernels": "kernels",
        "diff": "diff",
        "gates": "gates",
        "runs-on": "runs_on",
        "test": "run_tests",
        "bench": "bench",
        "timings": "timings",
        "tune": "tune",
        "bisect": "bisect",
    },
    "Prove and publish": {
        "verify": "verify",
        "key": "key",
        "pin": "pin",
        "index": "index",
    },
    "Set up": {
        "init": "init",
        "doctor": "doctor",
        "recipe": "recipe",
        "toolchain": "toolchain",
        "project": "project",
        "annotate": "annotate",
    },
    "Run a service": {
        "serve": "serve",
        "worker": "worker",
        "stop": "stop",
        "token": "token",
        "audit": "audit",
        "gc": "gc",
        "store": "store",
    },
}
COMMANDS = {name: module for job in COMMANDS_BY_JOB.values() for name, module in job.items()}


class _GroupedByJob(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        def summary(name: str) -> str:
            return (self.commands[name].help or "").partition("\n\n")[0]

        sections = {
            job: [(name, summary(name)) for name in names] for job, names in COMMANDS_BY_JOB.items()
        }
        write_sections(formatter, sections)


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
        _fail(
            ServiceError("internal", cause, "Please report it, with the traceback above."),
            arguments,
        )


def _application(arguments: list[str]) -> typer.Typer:
    app = typer.Typer(
        cls=_GroupedByJob,
        callback=_options,
        epilog="Run `cukiln COMMAND --help` for a command's options.",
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
    """Reproducible, cached builds of CUDA code. Compiling needs no GPU.

    Commands use the service at CUKILN_URL, with the token in CUKILN_TOKEN. If CUKILN_URL is not
    set, they start a local service in the background.
    """


def _fail(error: CukilnError, arguments: list[str]) -> None:
    terminal.complain("error", error.cause, error.remedy)
    if "--json" in arguments:
        terminal.print_json(error.document())
    sys.exit(error.exit_status)
