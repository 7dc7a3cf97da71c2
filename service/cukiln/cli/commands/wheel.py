"""`cukiln wheel`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from cukiln.cli import options
from cukiln.cli.building import BuildingCommand, start_and_finish
from cukiln.cli.environments import OWN_PYTHON, fields_like
from cukiln.cli.help_layout import examples
from cukiln.cli.native import resolve_native
from cukiln.cli.request_fields import last_toolchain, recipe_fields, variables_of
from cukiln.client import RefusedError
from cukiln.client.manifest import DEFAULT_OUTPUT

app = typer.Typer()
_EXAMPLES = examples(
    "cukiln wheel --like .venv/bin/python",
    "cukiln wheel --python 3.11,3.12 --torch 2.8,2.9 --arch 80,90a",
    "cukiln wheel https://example.com/team/ops.git --ref v1.2 --publish team",
)
_BAD_KEY = re.compile(r"`(?:wheel\.)?(python|torch|publish)[.\d]*`")


@app.command(cls=BuildingCommand, epilog=_EXAMPLES)
def wheel(
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="SOURCE", help="A folder, an sdist or a git URL. Default: this folder."
        ),
    ] = None,
    python: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LIST",
            help="Python versions, such as 3.11,3.12. Default: the recipe's, or the one that runs "
            "cukiln.",
        ),
    ] = None,
    torch: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LIST",
            help="PyTorch versions, such as 2.8,2.9. Default: the recipe's, or the newest.",
        ),
    ] = None,
    like: Annotated[
        str | None,
        typer.Option(
            metavar="PYTHON",
            help="Match the Python, torch and CUDA versions of this interpreter, such as "
            ".venv/bin/python, and build for this machine's GPUs.",
        ),
    ] = None,
    publish: Annotated[
        str | None, typer.Option(metavar="INDEX", help="Add the wheels to this package index.")
    ] = None,
    config_settings: Annotated[
        list[str] | None,
        typer.Option(
            "--config-setting",
            "--config-settings",
            "-C",
            metavar="KEY=VALUE",
            help="Pass a setting to the build backend, as pip's -C does. Repeatable.",
        ),
    ] = None,
    recipe: options.Recipe = None,
    archs: options.Archs = None,
    flags: options.Flags = None,
    ask: options.Ask = False,
    toolchain: options.Toolchains = None,
    variables: options.Variables = None,
    folder: options.Folder = None,
    packages: options.Packages = None,
    force_archs: options.ForceArchs = False,
    ref: options.Ref = None,
    baseline: options.Baseline = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Write the wheels to DIR.")] = Path(
        DEFAULT_OUTPUT
    ),
    force: options.Force = False,
    no_cache: options.NoCache = False,
    draft: options.Draft = False,
    dry_run: options.DryRun = False,
    detach: options.Detach = False,
    as_json: options.Json = False,
) -> None:
    """Build a Python package's wheels.

    It builds one wheel for each combination of --python, --torch and --toolchain. None of them
    needs to be installed.
    """
    if like and (python or torch):
        cause = "--like cannot be combined with --python or --torch."
        raise RefusedError("usage", cause, "Use --like alone: it chooses both versions.")
    wanted = {"python": python, "torch": torch, "config_settings": _settings(config_settings)}
    asked: dict[str, Any] = {
        **recipe_fields(recipe),
        "wheel": {"usual_python": OWN_PYTHON} | {key: it for key, it in wanted.items() if it},
        "publish": publish,
        "archs": resolve_native(archs or []),
        "flags": flags,
        "toolchain": last_toolchain(toolchain),
        "variables": variables_of(variables),
        "folder": folder,
        "packages": packages,
        "force_archs": force_archs or None,
        "baseline": baseline,
        "no_cache": no_cache,
        "draft": draft or None,
    }
    asked |= fields_like(like, asked) if like else {}
    with _naming_options():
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


@contextmanager
def _naming_options() -> Iterator[None]:
    """Rewords an error to name the option, where the service names the request's key."""
    try:
        yield
    except RefusedError as error:
        if not (found := _BAD_KEY.match(error.cause)):
            raise
        cause = f"--{found[1]}{error.cause[found.end() :]}"
        if found[1] == "publish":
            cause = "An index's name has up to 64 letters, digits, dots, dashes and underscores."
        raise RefusedError(error.code, cause, f"Correct --{found[1]}.") from error


def _settings(given: list[str] | None) -> dict[str, list[str]]:
    settings: dict[str, list[str]] = {}
    for setting in given or ():
        key, _, value = setting.partition("=")
        settings.setdefault(key, []).append(value)
    return settings
