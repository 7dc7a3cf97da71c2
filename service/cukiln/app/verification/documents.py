"""The documents of verification."""

from pydantic import Field

from cukiln.app.documents import Place, VerificationSummary
from cukiln.core.problems import Problem
from cukiln.proof.outcomes import Difference


class Verification(VerificationSummary):
    build: str = Field(description="The id of the build that is verified.")
    artifacts: int = Field(description="How many artifacts that build has.")
    differing: int = Field(
        default=0, description="How many artifacts differ, or are in only one of the two builds."
    )
    differences: list[Difference] = Field(default=[], description="The first thousand of those.")
    evicted: int = Field(default=0, description="Cache entries that failed to reproduce.")
    problems: list[Problem] = Field(
        default=[],
        description="Why the rebuild failed, or what is known of why the bytes may differ.",
    )
    original_on: Place = Field(description="Where the verified build ran.")
    rebuilt_on: Place = Field(default=Place(), description="Where the rebuild ran.")
