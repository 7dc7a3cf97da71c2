"""`cukiln store`."""

import typer

from cukiln.cli import options, terminal
from cukiln.client import connect
from cukiln.core.wording import count, size

app = typer.Typer()
store = typer.Typer(no_args_is_help=True)
app.add_typer(store, name="store", help="Check the service's stored files (admins only).")


@store.command()
def check(as_json: options.Json = False) -> None:
    """Verify every stored file, and remove damaged ones.

    It lists the builds that have lost a file, and exits with 1 if it found any damage.
    """
    with connect(terminal.note) as client:
        found = client.request("POST", "/store/check", timeout=None)
    if as_json:
        terminal.print_json(found)
    else:
        terminal.print_table((each["build"], ", ".join(each["lost"])) for each in found["harmed"])
        terminal.say(
            f"Checked {count(found['checked_blobs'], 'file')}, {size(found['checked_bytes'])}: "
            f"{len(found['damaged'])} damaged, {count(len(found['harmed']), 'build')} incomplete."
        )
    if found["damaged"] or found["harmed"]:
        raise typer.Exit(1)
