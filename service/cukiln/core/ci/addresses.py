"""A repository's URL in its forge's API, from the project's settings and never a payload."""

from urllib.parse import quote

from cukiln.core.ci.events import Forge
from cukiln.core.ci.project import ProjectSettings
from cukiln.core.problems import RefusedError
from cukiln.core.sources.urls import Url

_API_PATHS = {Forge.GITHUB: "api/v3", Forge.GITLAB: "api/v4", Forge.GITEA: "api/v1"}


def api_root(project: ProjectSettings) -> Url:
    if project.api_url:
        root = Url.parse(project.api_url.rstrip("/"))
        if not root.is_http or "?" in root.text or "#" in root.text:
            raise _unknown("The forge's API address is not a plain https or http URL.")
        return root
    repository = Url.parse(project.git).over_https
    if not repository.is_http:
        raise _unknown("The forge's API address cannot be derived from a file URL.")
    origin = "/".join(str(repository).split("/")[:3])
    if project.forge == Forge.GITHUB and repository.host.removeprefix("www.") == "github.com":
        return Url.parse("https://api.github.com")
    if project.forge == Forge.GITHUB and repository.host.endswith(".ghe.com"):
        return Url.parse(f"https://api.{repository.host}")
    # Gitea may be served below a path. In GitLab such a path cannot be told from a group.
    below = repository.parts[:-2] if project.forge == Forge.GITEA else ()
    return Url.parse("/".join((origin, *map(quote, below), _API_PATHS[project.forge])))


def repository_api(project: ProjectSettings) -> str:
    root, repository = api_root(project), Url.parse(project.git)
    parts = "/".join(repository.parts).removesuffix(".git").split("/")
    if len(parts) < 2:
        cause = (
            "The repository's URL does not end in OWNER/NAME, so its address in the forge's API "
            "is unknown."
        )
        raise RefusedError("bad-project", cause, "Give the URL that the forge shows for cloning.")
    if project.forge != Forge.GITLAB:
        return f"{root}/repos/{quote('/'.join(parts[-2:]))}"
    below = list(root.parts[:-2])
    if repository.is_http and parts[: len(below)] == below:
        parts = parts[len(below) :]
    return f"{root}/projects/{quote('/'.join(parts), safe='')}"


def token_hosts(project: ProjectSettings) -> set[tuple[str, str, int]]:
    """Every place that the forge token is sent to."""
    places = (api_root(project), Url.parse(project.git))
    return {(url.scheme, url.host, url.port) for url in places if url.is_http}


def _unknown(cause: str) -> RefusedError:
    remedy = "Give the forge's API address (--api-url), such as https://git.example.org/api/v1."
    return RefusedError("bad-project", cause, remedy)
