"""`cukiln project …`."""

import secrets
from enum import StrEnum
from itertools import islice
from typing import Annotated, Any
from urllib.parse import quote

import typer

from cukiln.cli import options, terminal
from cukiln.client import connect
from cukiln.client.projects import Delivery, Project

app = typer.Typer()
group = typer.Typer(
    help="Set up CI for a repository's pushes and pull requests.", no_args_is_help=True
)
app.add_typer(group, name="project")


class Forge(StrEnum):
    GITHUB = "github"
    GITLAB = "gitlab"
    GITEA = "gitea"
    FORGEJO = "forgejo"


def _patterns(option: str, meaning: str, default: str = "all; '' builds none") -> Any:
    text = f"{meaning} Repeatable; !GLOB excludes. Default: {default}."
    return typer.Option(option, metavar="GLOB", help=text)


_GIT = typer.Option(metavar="URL", help="The URL of the repository to build.")
_FORGE = typer.Option(help="The software that hosts the repository.", case_sensitive=False)
Name = Annotated[str, typer.Argument(metavar="NAME", help="The project's name.")]
Secret = Annotated[
    str | None,
    typer.Option(metavar="TEXT", envvar="CUKILN_HOOK_SECRET", help="The webhook's secret."),
]
ForgeToken = Annotated[
    str | None,
    typer.Option(
        metavar="TEXT",
        envvar="CUKILN_FORGE_TOKEN",
        help="An access token of the forge, for posting commit statuses and comments and for "
        "cloning a private repository.",
    ),
]
ApiUrl = Annotated[
    str | None,
    typer.Option(metavar="URL", help="The URL of the forge's API. Default: derived from --git."),
]
Branches = Annotated[list[str] | None, _patterns("--branch", "Build pushes to these branches.")]
Tags = Annotated[list[str] | None, _patterns("--tag", "Build these tags.")]
Pulls = Annotated[
    list[str] | None, _patterns("--pull-request", "Build pull requests into these branches.")
]
Paths = Annotated[
    list[str] | None,
    _patterns("--path", "Build a branch's push only if it changes one of these paths.", "any path"),
]
Forks = Annotated[
    bool | None,
    typer.Option("--forks/--no-forks", help="Build pull requests from forks, as untrusted builds."),
]
PublicBadge = Annotated[
    bool | None,
    typer.Option(
        "--public-badge/--no-public-badge", help="Serve the status badge without a token."
    ),
]
Recipe = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|PATH",
        help="A bundled recipe's name, or a recipe's path in the repository. Default: the "
        "commit's cukiln.toml.",
    ),
]
Publish = Annotated[
    str | None,
    typer.Option(
        metavar="INDEX", help="Build wheels, and publish those of tags to this package index."
    ),
]
Archs = Annotated[
    list[str] | None,
    typer.Option("--arch", metavar="LIST", help="GPU architectures, such as 80,90a. Repeatable."),
]
Flags = Annotated[
    list[str] | None,
    typer.Option(
        "--flag", metavar="NAME[=V[,V...]]", help="Set a flag, as for `cukiln build`. Repeatable."
    ),
]


@group.command()
def add(
    context: typer.Context,
    name: Name,
    git: Annotated[str, _GIT],
    forge: Annotated[Forge, _FORGE],
    secret: Secret = None,
    forge_token: ForgeToken = None,
    api_url: ApiUrl = None,
    branches: Branches = None,
    tags: Tags = None,
    pull_requests: Pulls = None,
    paths: Paths = None,
    forks: Forks = None,
    public_badge: PublicBadge = None,
    recipe: Recipe = None,
    archs: Archs = None,
    toolchain: options.Toolchain = None,
    flags: Flags = None,
    publish: Publish = None,
    as_json: options.Json = False,
) -> None:
    """Add a project (admins only).

    Without --secret, a webhook secret is generated and shown once.
    """
    made = secrets.token_hex(24)
    asked = {"name": name, "secret": made} | _given(context)
    with connect(terminal.note) as client:
        project = Project.parse(client.request("POST", "/projects", document=asked))
    _print(project, as_json)
    terminal.note(f"Add a webhook for pushes, tags and pull requests to {project.hook_url}")
    if secret is None:
        terminal.note(f"Its secret, shown only now: {made}")
    if not project.has_forge_token:
        terminal.note("Without --forge-token, it posts no statuses and no comments.")


@group.command("set")
def change(
    context: typer.Context,
    name: Name,
    git: Annotated[str | None, _GIT] = None,
    forge: Annotated[Forge | None, _FORGE] = None,
    secret: Secret = None,
    forge_token: ForgeToken = None,
    api_url: ApiUrl = None,
    branches: Branches = None,
    tags: Tags = None,
    pull_requests: Pulls = None,
    paths: Paths = None,
    forks: Forks = None,
    public_badge: PublicBadge = None,
    recipe: Recipe = None,
    archs: Archs = None,
    toolchain: options.Toolchain = None,
    flags: Flags = None,
    publish: Publish = None,
    as_json: options.Json = False,
) -> None:
    """Change a project's settings (admins only).

    Only the options that you give, or whose environment variable is set, are changed. A list
    replaces the old list, and an empty value ('') clears a setting.
    """
    with connect(terminal.note) as client:
        answer = client.request("PATCH", _path(name), document=_given(context))
    _print(Project.parse(answer), as_json)
    # A variable that was exported for another project would otherwise replace a secret unseen.
    for option in context.command.params:
        source = context.get_parameter_source(option.name or "")
        if source and source.name == "ENVIRONMENT":
            terminal.note(f"{option.opts[0]} was also changed, because {option.envvar} is set.")


@group.command("list")
def list_projects(as_json: options.Json = False) -> None:
    """List the projects."""
    with connect(terminal.note) as client:
        projects = list(client.pages(Project, "/projects"))
    rows = [(each.name, each.forge, each.git) for each in projects]
    terminal.print_list(projects, [("NAME", "FORGE", "REPOSITORY"), *rows], as_json)
    for project in () if as_json else projects:
        _print_troubles(project)


@group.command()
def show(name: Name, as_json: options.Json = False) -> None:
    """Show a project, without its secrets."""
    with connect(terminal.note) as client:
        _print(Project.parse(client.request("GET", _path(name))), as_json)


@group.command()
def remove(name: Name) -> None:
    """Remove a project (admins only).

    Its finished builds are kept, and its running builds are cancelled.
    """
    with connect(terminal.note) as client:
        client.request("DELETE", _path(name))
    terminal.say(f"Removed {name}.")


@group.command()
def deliveries(
    name: Name,
    limit: Annotated[int, typer.Option(min=1, max=1000, help="How many deliveries to list.")] = 20,
    as_json: options.Json = False,
) -> None:
    """List the webhooks received, and their outcomes."""
    with connect(terminal.note) as client:
        pages = client.pages(Delivery, f"{_path(name)}/deliveries", {"limit": limit})
        found = list(islice(pages, limit))
    heading = ("ID", "RECEIVED", "EVENT", "OUTCOME", "BUILD", "REASON")
    terminal.print_list(found, [heading, *map(_row, found)], as_json)


@group.command()
def replay(
    name: Name,
    delivery: Annotated[
        int,
        typer.Argument(
            metavar="DELIVERY", help="The delivery's ID, from `cukiln project deliveries`."
        ),
    ],
    as_json: options.Json = False,
) -> None:
    """Handle a webhook again, with the current settings."""
    with connect(terminal.note) as client:
        again = Delivery.parse(
            client.request("POST", f"{_path(name)}/deliveries/{delivery}/replay")
        )
    text = again.reason + (f" cukiln watch {again.build}" if again.build else "")
    terminal.print_result(again.raw, text, as_json)
    raise typer.Exit(0 if again.build else 2)


def _given(context: typer.Context) -> dict[str, Any]:
    """The options that were given, as a request body. Their names are the API's keys."""
    given: dict[str, Any] = {}
    for key, value in context.params.items():
        if key in ("name", "as_json") or value in (None, (), []):
            continue
        if isinstance(value, list | tuple):
            given[key] = [each for each in value if each]
        else:
            given[key] = None if value == "" and key != "secret" else value
    if given.get("forge") == Forge.FORGEJO:
        given["forge"] = Forge.GITEA
    return given


def _path(name: str) -> str:
    return f"/projects/{quote(name, safe='')}"


def _print(project: Project, as_json: bool) -> None:
    if as_json:
        terminal.print_json(project.raw)
        return
    shown = {"name": project.name, **project.raw, "created_at": terminal.moment(project.created_at)}
    shown.pop("troubles", None)
    if not shown.get("public_badge"):
        shown["badge_url"] = "none without --public-badge"
    terminal.print_table((key.replace("_", " "), _as_text(value)) for key, value in shown.items())
    _print_troubles(project)


def _print_troubles(project: Project) -> None:
    for trouble in project.troubles:
        terminal.say(f"{project.name}: {trouble.cause} {trouble.remedy}")


def _as_text(value: object) -> object:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return (" ".join(value) if isinstance(value, list) else value) or "-"


def _row(delivery: Delivery) -> tuple[object, ...]:
    trouble = next((f" {each.error}" for each in delivery.notices if each.error), "")
    return (
        delivery.id,
        terminal.moment(delivery.received_at),
        delivery.event,
        (delivery.outcome == "built" and delivery.build_status) or delivery.outcome,
        delivery.build or "-",
        delivery.reason + trouble,
    )
