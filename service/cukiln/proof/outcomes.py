"""What a verification can find."""

from dataclasses import dataclass, field
from enum import StrEnum

from cukiln.core.described import DESCRIBED


class Outcome(StrEnum):
    REPRODUCED = "reproduced"
    """The rebuild made the same artifacts, byte for byte."""
    DIFFERS = "differs"
    COULD_NOT_BUILD = "could-not-build"
    """The rebuild failed or was cancelled, which says nothing about the bytes."""


@dataclass(frozen=True)
class Difference:
    __pydantic_config__ = DESCRIBED

    path: str
    """The artifact's path."""
    original: str | None
    """Its SHA-256 in the verified build; null if that has no such artifact."""
    rebuilt: str | None
    """Its SHA-256 in the rebuild; null if that has no such artifact."""
    explanation: list[str] = field(default_factory=list)
    """Lines that say how the two differ."""
