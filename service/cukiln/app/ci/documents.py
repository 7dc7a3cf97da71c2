"""What the project routes answer with. None of it holds a secret."""

from datetime import datetime
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, Field

from cukiln.core.ci.events import Kind
from cukiln.core.ci.project import ProjectSettings
from cukiln.core.states import BuildStatus

DeliveryOutcome = Literal["built", "ignored", "duplicate", "refused"]
NoticeKind = Literal["pending", "result", "comment"]
TroubleSubject = Literal["webhook", "status", "comment"]


class NoticeState(StrEnum):
    WAITING = "waiting"
    """For its build's end, for its turn, or for another try."""
    SENT = "sent"
    FAILED = "failed"
    SUPERSEDED = "superseded"
    """A later build writes the same status or comment."""


class Trouble(BaseModel):
    """What keeps a project from receiving its forge's webhooks, or from posting to the forge."""

    code: str = Field(description="Such as `bad-proof`, `token-refused` or `rate-limited`.")
    cause: str = Field(description="What went wrong.")
    remedy: str = Field(description="What to do about it.")
    seen_at: datetime = Field(description="When it last happened, to within a minute.")


class Project(ProjectSettings):
    """A repository whose pushes and pull requests build."""

    name: str = Field(description="Its name in URLs and in commit statuses.")
    has_forge_token: bool = Field(description="Without one, no status or comment is posted.")
    default_branch: str | None = Field(description="As the latest delivery named it.")
    hook_url: str = Field(description="Where the forge is to send its webhook.")
    badge_url: str = Field(description="The badge with no token; a 404 unless `public_badge`.")
    troubles: list[Trouble] = Field(description="Each stays until what failed works again.")
    created_at: datetime = Field(description="When it was added.")


class Notice(BaseModel):
    """A commit status or a comment, on its way to the forge."""

    kind: NoticeKind = Field(description="The first status, the last one, or the comment.")
    state: NoticeState = Field(description="`superseded` if a later build writes it instead.")
    attempts: int = Field(description="How often it was tried.")
    error: str | None = Field(description="Why the latest try failed.")


class Delivery(BaseModel):
    """One request of the forge's webhook, and what came of it."""

    id: int = Field(description="Its number, by which it is replayed.")
    project: str = Field(description="The project's name.")
    forge_id: str = Field(description="The forge's own id for it.")
    event: str = Field(description="The forge's name for the event, such as `push`.")
    kind: Kind | None = Field(
        default=None, description="`queue` is a merge queue's group. Null if it names no commit."
    )
    name: str | None = Field(default=None, description="Branch, tag or pull request number.")
    commit: str | None = Field(default=None, description="The commit that it names.")
    outcome: DeliveryOutcome = Field(
        description="`built` says that a build started, not how it ended."
    )
    reason: str = Field(description="The outcome, in a sentence.")
    build: str | None = Field(description="The id of its build, or of the one that it repeats.")
    build_status: BuildStatus | None = Field(
        description="That build's status now. Null if there is none, or it was collected."
    )
    replay_of: int | None = Field(description="The delivery that it replays or repeats.")
    notices: list[Notice] = Field(description="Its statuses and its comment.")
    received_at: datetime = Field(description="When it arrived, or was replayed.")
