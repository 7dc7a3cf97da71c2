"""`cukiln annotate`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from cukiln.cli import terminal
from cukiln.cli.annotations import Annotation, annotations_in, for_github, for_gitlab
from cukiln.core.problems import RefusedError
from cukiln.core.text import BadJsonError, read_json

app = typer.Typer()


class Format(StrEnum):
    GITHUB = "github"
    GITLAB = "gitlab"


@app.command()
def annotate(
    file: Annotated[Path, typer.Argument(help="A file with the output of `cukiln build --json`.")],
    style: Annotated[
        Format,
        typer.Option(
            "--format", help="github prints workflow commands; gitlab prints a Code Quality report."
        ),
    ] = Format.GITHUB,
    root: Annotated[
        str, typer.Option(metavar="DIR", help="The repository's subfolder, if you built only that.")
    ] = ".",
) -> None:
    """Turn a build's errors into GitHub or GitLab annotations.

    Run it in a CI job, to show errors and warnings beside the lines that caused them.
    """
    found = list(dict.fromkeys(_read(file, root)))
    if style == Format.GITLAB:
        terminal.print_json(for_gitlab(found, root))
        return
    for annotation in found:
        terminal.say(for_github(annotation))


def _read(file: Path, root: str) -> list[Annotation]:
    try:
        document = read_json(file.read_bytes())
        if "problems" not in document:
            return [Annotation("error", document["code"], document["detail"])]
        return [
            annotation
            for each in document["problems"]
            for annotation in annotations_in(each["severity"], each["code"], each["message"], root)
        ]
    except (OSError, ValueError, KeyError, TypeError) as error:
        why = error.strerror if isinstance(error, OSError) else "it does not describe a build"
        if isinstance(error, BadJsonError):
            why = f"it is not valid JSON: {error}"
        remedy = "Write it with `cukiln build --json > FILE`."
        raise RefusedError("unreadable-file", f"Cannot read {file}: {why}.", remedy) from error
