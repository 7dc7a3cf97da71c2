"""The documents of verification."""

from pydantic import Field

from cukiln.app.documents import Place, VerificationSummary
from cukiln.core.problems import Problem
from cukiln.proof.outcomes import Difference


class Verification(VerificationSummary):
    build: str
    artifacts: int
    differing: int = 0
    differences: list[Difference] = Field(default=[], description="The first thousand.")
    evicted: int = Field(default=0, description="Cache entries that failed to reproduce.")
    problems: list[Problem] = []
    original_on: Place
    rebuilt_on: Place = Place()
