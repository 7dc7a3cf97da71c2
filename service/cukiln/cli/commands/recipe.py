"""`cukiln recipe …`."""

import typer

from cukiln.cli import options, terminal
from cukiln.client import connect

app = typer.Typer()
group = typer.Typer(
    help="List the bundled recipes, or print cukiln.toml's schema.", no_args_is_help=True
)
app.add_typer(group, name="recipe")


@group.command("list")
def list_recipes(as_json: options.Json = False) -> None:
    """List the bundled recipes."""
    with connect(terminal.note) as client:
        recipes = list(client.recipes())
    rows = [
        (each.name, "bundled" if each.has_sources else "yours", each.description)
        for each in recipes
    ]
    terminal.print_list(recipes, [("NAME", "SOURCES", "DESCRIPTION"), *rows], as_json)


@group.command()
def schema() -> None:
    """Print the JSON Schema of cukiln.toml."""
    with connect(terminal.note) as client:
        terminal.print_json(client.request("GET", "/recipes/schema"))
