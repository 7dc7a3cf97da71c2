"""`cukiln token …`."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from cukiln.cli import options, terminal
from cukiln.client import Token, connect
from cukiln.core.states import Role

app = typer.Typer()
group = typer.Typer(help="Create, list and revoke tokens (admins only).", no_args_is_help=True)
app.add_typer(group, name="token")


@group.command()
def create(
    name: Annotated[str, typer.Argument(help="Who or what the token is for, such as alice or ci.")],
    role: Annotated[
        Role,
        typer.Option(
            help="A viewer reads, a builder also builds, and an admin also manages the service."
        ),
    ] = Role.BUILDER,
    expires_in_days: Annotated[
        int | None,
        typer.Option(min=1, help="How many days it is valid. Default: until it is revoked."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Create a token and print its secret."""
    with connect(terminal.note) as client:
        token = client.create_token(name, role, expires_in_days)
    terminal.note(f"Created the {token.role} token {token.id}. Its secret is shown only now.")
    terminal.print_result(token.raw, token.secret, as_json)


@group.command("list")
def list_tokens(as_json: options.Json = False) -> None:
    """List the tokens, without their secrets."""
    with connect(terminal.note) as client:
        tokens = list(client.tokens())
    rows = [
        (each.id, each.name, each.role, terminal.moment(each.created_at), _state(each))
        for each in tokens
    ]
    terminal.print_list(tokens, [("ID", "NAME", "ROLE", "CREATED", "STATE"), *rows], as_json)


def _state(token: Token) -> str:
    if token.revoked or token.expires_at is None:
        return "revoked" if token.revoked else "valid"
    is_past = token.expires_at.timestamp() < datetime.now(UTC).timestamp()
    return f"{'expired' if is_past else 'expires'} {terminal.moment(token.expires_at)}"


@group.command()
def revoke(
    token_id: Annotated[str, typer.Argument(metavar="ID", help="As in `cukiln token list`.")],
) -> None:
    """Revoke a token."""
    with connect(terminal.note) as client:
        client.revoke_token(token_id)
    terminal.say(f"Revoked {token_id}.")
