"""The documents of verification."""

from datetime import datetime

from pydantic import BaseModel, Field

from cukiln.core.problems import Problem
from cukiln.proof.outcomes import Difference, Outcome


class Place(BaseModel):
    """Where a build's actions ran; for a cached one, where its result was first made."""

    workers: list[str] = []
    executors: list[str] = []


class VerificationSummary(BaseModel):
    rebuild: str = Field(description="The id of the build that does it again.")
    outcome: Outcome | None = Field(default=None, description="Null until the rebuild has ended.")
    finished_at: datetime | None = None


class Verification(VerificationSummary):
    build: str
    artifacts: int
    differing: int = 0
    differences: list[Difference] = Field(default=[], description="The first thousand.")
    evicted: int = Field(default=0, description="Cache entries that failed to reproduce.")
    problems: list[Problem] = []
    original_on: Place
    rebuilt_on: Place = Place()
