"""A project's settings, and which events they let build."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import Annotated

from pydantic import AfterValidator, Field, StringConstraints

from cukiln.core.ci.events import Event, Forge
from cukiln.core.recipe.fields import Archs, Slug, Table, Text, Value, Words
from cukiln.core.sources import globs

Secret = Annotated[Text, Field(min_length=1, max_length=1000, repr=False)]
ForgeToken = Annotated[
    str, StringConstraints(strip_whitespace=True, pattern=r"^\s*[!-+\--~]*\s*$", max_length=4000)
]
Patterns = Annotated[Words, Field(max_length=200)]


def _valid_globs(patterns: tuple[str, ...]) -> tuple[str, ...]:
    globs.from_root(pattern.removeprefix("!") for pattern in patterns)
    return patterns


class ProjectSettings(Table):
    git: Text
    """The repository's URL. No other is ever cloned for this project."""
    forge: Forge
    """What hosts the repository."""
    api_url: Text | None = None
    """The root of the forge's API. Default: derived from `git`."""
    branches: Patterns = ("*",)
    """Patterns of the branches that build. The last match decides, and `!` excludes."""
    tags: Patterns = ("*",)
    """Patterns of the tags that build."""
    pull_requests: Patterns = ("*",)
    """Patterns of the target branches whose pull requests and merge groups build."""
    paths: Annotated[Patterns, AfterValidator(_valid_globs)] = ()
    """A push to a branch builds only if it changes one of these. With none, every push does."""
    forks: bool = False
    """Build pull requests from forks, as untrusted."""
    public_badge: bool = False
    """Serve the badge with no token."""
    recipe: Text | None = None
    """The path of a recipe in the commit, or a bundled one. Default: its cukiln.toml."""
    archs: Archs = ()
    """As for `cukiln build --arch`. Default: the recipe's."""
    toolchain: Value | None = None
    """As for `cukiln build --toolchain`. Default: the recipe's."""
    flags: Words = ()
    """As for `cukiln build --flag`."""
    publish: Slug | None = None
    """A package index. The project then builds wheels, and its tags publish them there."""


class Secrets(Table):
    secret: Secret
    """The webhook secret, with which the forge authenticates its deliveries."""
    forge_token: ForgeToken | None = Field(default=None, repr=False)
    """For statuses, comments and a private repository. Null for no token."""


class NewProject(Secrets, ProjectSettings):
    name: Slug
    """Its name in URLs and in commit statuses."""


class ProjectChange(Secrets, ProjectSettings):
    """A key that is left out stays as it is."""

    git: Text = ""
    """The repository's URL. If it names another host, give `forge_token` again."""
    forge: Forge = Forge.GITHUB
    """What hosts the repository."""
    secret: Secret = Field(default="", repr=False)
    """The webhook secret, with which the forge authenticates its deliveries."""


def why_not_built(project: ProjectSettings, event: Event) -> str | None:
    if event.is_proposal:
        if event.from_fork and not project.forks:
            return "It comes from a fork, and the project does not build those."
        if not _is_ref_chosen(project.pull_requests, event.target_branch):
            return f"The project builds no pull requests into {event.target_branch}."
        return None
    patterns = project.branches if event.kind == "branch" else project.tags
    if not _is_ref_chosen(patterns, event.name):
        return f"The project does not build the {event.subject}."
    if not (project.paths and event.changed):
        return None
    matcher = cache(lambda pattern: globs.from_root([pattern]))
    if any(
        _chosen(project.paths, path, lambda p, glob: matcher(glob)(p)) for path in event.changed
    ):
        return None
    return "The push changed none of the project's paths."


def _is_ref_chosen(patterns: Sequence[str], name: str) -> bool:
    """`main, dev` is taken as the list that it looks like, though a name may hold a comma."""
    parts = [part for each in patterns for part in (each, *each.replace(",", " ").split())]
    return _chosen(parts, name, fnmatchcase)


def _chosen(patterns: Sequence[str], name: str, matches: Callable[[str, str], bool]) -> bool:
    for pattern in reversed(patterns):
        if matches(name, pattern.removeprefix("!")):
            return not pattern.startswith("!")
    # A list that starts by excluding means all the rest.
    return bool(patterns) and patterns[0].startswith("!")
