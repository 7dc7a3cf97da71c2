"""`cukiln audit`."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

import typer

from cukiln.cli import options, terminal
from cukiln.client import connect
from cukiln.client.document import Document

app = typer.Typer()


@dataclass(frozen=True, kw_only=True)
class _Entry(Document):
    at: datetime
    token: str
    token_name: str
    method: str
    path: str
    subject: str | None
    status: int


@app.command()
def audit(
    token: Annotated[
        str | None, typer.Option(metavar="ID", help="Show only what this token did.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, max=1000, help="How many entries to show.")] = 50,
    as_json: options.Json = False,
) -> None:
    """Show who changed what, newest first (admins only)."""
    with connect(terminal.note) as client:
        page = client.request("GET", "/audit", query={"token": token, "limit": limit})
    if as_json:
        terminal.print_json(page)
        return
    rows = [
        (
            terminal.moment(each.at),
            f"{each.token_name} ({each.token})",
            f"{each.method} {each.path}",
            str(each.status),
            each.subject or "",
        )
        for each in map(_Entry.parse, page["items"])
    ]
    terminal.print_table([("WHEN", "WHO", "REQUEST", "STATUS", "CREATED"), *rows])
