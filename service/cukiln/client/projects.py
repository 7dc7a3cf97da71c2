"""The documents of projects and their deliveries."""

from dataclasses import dataclass
from datetime import datetime

from cukiln.client.document import Document


@dataclass(frozen=True, kw_only=True)
class Trouble(Document):
    code: str
    cause: str
    remedy: str


@dataclass(frozen=True, kw_only=True)
class Project(Document):
    """Its other settings are in `raw`."""

    name: str
    git: str
    forge: str
    has_forge_token: bool
    hook_url: str
    badge_url: str
    troubles: tuple[Trouble, ...] = ()
    created_at: datetime


@dataclass(frozen=True, kw_only=True)
class Notice(Document):
    kind: str
    state: str
    attempts: int
    error: str | None


@dataclass(frozen=True, kw_only=True)
class Delivery(Document):
    id: int
    event: str
    outcome: str
    reason: str
    build: str | None
    build_status: str | None = None
    notices: tuple[Notice, ...]
    received_at: datetime
