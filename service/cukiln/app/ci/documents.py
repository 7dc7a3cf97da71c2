"""What the project routes answer with. None of it holds a secret."""

from datetime import datetime
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, Field

from cukiln.core.ci.events import Kind
from cukiln.core.ci.project import ProjectSettings

Outcome = Literal["built", "ignored", "duplicate", "refused"]
NoticeKind = Literal["pending", "result", "comment"]


class NoticeState(StrEnum):
    WAITING = "waiting"
    """For its build's end, for its turn, or for another try."""
    SENT = "sent"
    FAILED = "failed"
    SUPERSEDED = "superseded"
    """A later build writes the same status or comment."""


class Project(ProjectSettings):
    name: str
    has_forge_token: bool
    default_branch: str | None = Field(description="As the latest delivery named it.")
    hook_url: str = Field(description="Where the forge is to send its webhook.")
    badge_url: str
    created_at: datetime


class Notice(BaseModel):
    """A commit status or a comment, on its way to the forge."""

    kind: NoticeKind
    state: NoticeState
    attempts: int
    error: str | None = Field(description="Why the latest try failed.")


class Delivery(BaseModel):
    id: int
    project: str
    forge_id: str = Field(description="The forge's own id for it.")
    event: str
    kind: Kind | None = None
    name: str | None = Field(default=None, description="Branch, tag or pull request number.")
    commit: str | None = None
    outcome: Outcome
    reason: str
    build: str | None
    replay_of: int | None
    notices: list[Notice]
    received_at: datetime
