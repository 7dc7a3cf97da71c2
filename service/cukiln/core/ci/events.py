"""A webhook's event, in one form for every forge. The rest of the payload is not stored."""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, Field


class Forge(StrEnum):
    GITHUB = "github"
    GITLAB = "gitlab"
    GITEA = "gitea"
    """Forgejo too."""


Kind = Literal["branch", "tag", "pull"]


class Event(BaseModel):
    """A commit that might be built, or a pull request that was closed."""

    kind: Kind
    name: str = Field(
        pattern=r"^[^\x00-\x1f\x7f]+$",
        max_length=900,
        description="The branch, the tag, or the pull request's number.",
    )
    commit: str = Field(pattern=r"^[0-9a-f]{40}$")
    default_branch: str = Field(default="", pattern=r"^[^\x00]*$", max_length=900)
    changed: list[str] | None = Field(default=None, description="Null unless it lists every path.")
    source_branch: str = Field(default="", pattern=r"^[^\x00]*$", max_length=900)
    target_branch: str = Field(default="", pattern=r"^[^\x00]*$", max_length=900)
    from_fork: bool = False
    closed: bool = False
    updated_at: float | None = Field(default=None, description="By the forge's clock.")

    def ref(self, forge: Forge) -> str:
        """Forges copy a fork's commits to this ref of the project's own repository."""
        if self.kind != "pull":
            return f"refs/{'heads' if self.kind == 'branch' else 'tags'}/{self.name}"
        return f"refs/{'merge-requests' if forge == Forge.GITLAB else 'pull'}/{self.name}/head"

    @property
    def subject(self) -> str:
        return f"pull request {self.name}" if self.kind == "pull" else f"{self.kind} {self.name}"
