"""`cukiln pin`."""

from dataclasses import dataclass
from typing import Annotated

import typer

from cukiln.cli import options, terminal
from cukiln.client import Document, connect
from cukiln.client.calls import build_path
from cukiln.core.problems import RefusedError

app = typer.Typer()


@dataclass(frozen=True, kw_only=True)
class _Pin(Document):
    build: str
    note: str


@app.command()
def pin(
    build_id: Annotated[
        str | None,
        typer.Argument(
            metavar="[ID]", help="A build's id. Without one, the pinned builds are listed."
        ),
    ] = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="Record why the build is kept.")] = "",
    remove: Annotated[bool, typer.Option("--remove", help="Unpin the build.")] = False,
    as_json: options.Json = False,
) -> None:
    """Protect a build from being removed when it gets old.

    Everything that is needed to rebuild it is kept too.
    """
    if not build_id and (remove or note):
        raise RefusedError("no-build", "--note and --remove need a build.", "Give its id.")
    path = f"{build_path(build_id)}/pin" if build_id else "/pins"
    with connect(terminal.note) as client:
        if remove:
            client.request("DELETE", path)
            document, said = {}, f"Build {build_id} is no longer pinned."
        elif build_id:
            document = client.request("PUT", path, document={"note": note})
            said = f"Build {document['build']} is pinned."
        else:
            pins = list(client.pages(_Pin, path))
            terminal.print_list(pins, ((each.build, each.note) for each in pins), as_json)
            return
    terminal.print_result(document, said, as_json)
