"""A webhook's event, in one form for every forge. The rest of the payload is not stored."""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, Field


class Forge(StrEnum):
    """What hosts the repository. Forgejo counts as `gitea`."""

    GITHUB = "github"
    GITLAB = "gitlab"
    GITEA = "gitea"


Kind = Literal["branch", "tag", "pull", "queue"]
"""`queue` is a group in GitHub's merge queue: pull requests merged on a branch of their own."""


class Event(BaseModel):
    """A commit that might be built, or a pull request or merge group that was closed."""

    kind: Kind
    name: str = Field(
        pattern=r"^[^\x00-\x1f\x7f]+$",
        max_length=900,
        description="The branch, the tag, the merge group's branch, or the pull request's number.",
    )
    commit: str = Field(pattern=r"^[0-9a-f]{40}$")
    default_branch: str = Field(default="", pattern=r"^[^\x00]*$", max_length=900)
    changed: list[str] | None = Field(default=None, description="Null unless it lists every path.")
    source_branch: str = Field(default="", pattern=r"^[^\x00]*$", max_length=900)
    target_branch: str = Field(default="", pattern=r"^[^\x00]*$", max_length=900)
    from_fork: bool = False
    closed: bool = False
    reopened: bool = False
    updated_at: float | None = Field(default=None, description="By the forge's clock.")

    def ref(self, forge: Forge) -> str:
        """Forges copy a fork's commits to this ref of the project's own repository."""
        if self.kind != "pull":
            return f"refs/{'tags' if self.kind == 'tag' else 'heads'}/{self.name}"
        return f"refs/{'merge-requests' if forge == Forge.GITLAB else 'pull'}/{self.name}/head"

    @property
    def is_proposal(self) -> bool:
        """Whether it asks to be merged into `target_branch`."""
        return self.kind in ("pull", "queue")

    @property
    def noun(self) -> str:
        return {"pull": "pull request", "queue": "merge group"}.get(self.kind, self.kind)

    @property
    def subject(self) -> str:
        return f"{self.noun} {self.name}"

    def precedes(self, closing: "Event") -> bool:
        """For an event that arrived after `closing`. Forges' clocks count only whole seconds."""
        if self.updated_at and closing.updated_at and self.updated_at != closing.updated_at:
            return self.updated_at < closing.updated_at
        return self.commit == closing.commit and not (self.reopened or self.closed)
