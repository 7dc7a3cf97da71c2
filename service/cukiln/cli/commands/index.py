"""`cukiln index`."""

from typing import Annotated
from urllib.parse import quote, urlsplit

import typer

from cukiln.cli import options, terminal
from cukiln.client import NotFoundError, connect
from cukiln.core import wording
from cukiln.core.problems import suggest

app = typer.Typer()
group = typer.Typer(
    no_args_is_help=True, help="Show the package indexes that wheels are published to."
)
app.add_typer(group, name="index")

Name = Annotated[str, typer.Argument(metavar="INDEX", help="The index's name.")]


@group.command("list")
def list_indexes(as_json: options.Json = False) -> None:
    """List the indexes."""
    with connect(terminal.note) as client:
        indexes = list(client.indexes())
    rows = [(each.name, each.wheels, " ".join(each.flavours), each.url) for each in indexes]
    terminal.print_list(indexes, [("NAME", "WHEELS", "FLAVOURS", "URL"), *rows], as_json)


@group.command()
def show(name: Name, as_json: options.Json = False) -> None:
    """List an index's wheels."""
    with connect(terminal.note) as client:
        wheels = list(client.published(name))
    rows = [(each.file, wording.size(each.size), each.sha256[:12], each.build) for each in wheels]
    terminal.print_list(wheels, [("FILE", "SIZE", "SHA-256", "BUILD"), *rows], as_json)


@group.command()
def url(
    name: Name,
    flavour: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Limit the index to the wheels for one CUDA and torch, such as cu128torch2.9.",
        ),
    ] = None,
) -> None:
    """Print an index's URL for pip or uv.

    The URL contains your token, so keep it secret.
    """
    with connect(terminal.note) as client:
        indexes = {each.name: each for each in client.indexes()}
        token = quote(client.transport.token, safe="")
    if name not in indexes:
        cause = f"There is no index {name!r}."
        remedy = suggest(name, indexes) if indexes else "`cukiln wheel --publish NAME` makes one."
        raise NotFoundError("not-published", cause, remedy)
    if flavour and flavour not in indexes[name].flavours:
        cause = f"The index {name} has no wheel of the flavour {flavour!r}."
        raise NotFoundError("not-published", cause, suggest(flavour, indexes[name].flavours))
    parts = urlsplit(indexes[name].url)
    path = f"{parts.path.removesuffix('simple/')}{flavour}/simple/" if flavour else parts.path
    terminal.say(parts._replace(netloc=f"cukiln:{token}@{parts.netloc}", path=path).geturl())
