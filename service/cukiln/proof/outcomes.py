"""What a verification can find."""

from dataclasses import dataclass, field
from enum import StrEnum


class Outcome(StrEnum):
    REPRODUCED = "reproduced"
    """The rebuild made the same artifacts, byte for byte."""
    DIFFERS = "differs"
    COULD_NOT_BUILD = "could-not-build"
    """The rebuild failed or was cancelled, which says nothing about the bytes."""


@dataclass(frozen=True)
class Difference:
    path: str
    original: str | None
    """The SHA-256, or None where that build has no such artifact."""
    rebuilt: str | None
    explanation: list[str] = field(default_factory=list)
