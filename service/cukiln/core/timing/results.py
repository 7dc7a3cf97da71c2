"""What the service asks of a trial, and what the worker answers.

A trial runs one benchmark of several sides in turn. A side is a variant of some build.
"""

from pydantic import BaseModel, ConfigDict, Field

from cukiln.core import sandbox
from cukiln.core.problems import Problem
from cukiln.core.timing.intervals import Difference
from cukiln.core.timing.samples import Shape

RESULTS = f"{sandbox.OUTPUTS}/results.json"
ATTACHED = f"{sandbox.OUTPUTS}/attached"
"""Has a folder for each side, named by its number."""
TIMER = "cukiln-timer"
"""The timer's folder, among the outputs of its step and in the tree of a side."""
PERCENTILES = (5, 25, 50, 75, 95)


class Origin(BaseModel):
    """What a side stands for."""

    model_config = ConfigDict(frozen=True)

    variants: tuple[str, ...]
    """Several if they are the same bytes."""
    baseline: str | None = None
    """That build's id, unless the side is the trial's own build's."""

    def __str__(self) -> str:
        return f"{self.baseline}:{self.variants[0]}" if self.baseline else self.variants[0]


class TrialTerms(BaseModel):
    model_config = ConfigDict(frozen=True)

    origins: tuple[Origin, ...]
    seconds: float
    """For each pair of sides. No round starts that would end after it, but for the first few."""
    kernels: tuple[str, ...] = ()
    limit: float | None = None
    """The gate's, as 0.03 for 3%."""
    is_edited: bool = False
    """The benchmark's own files are not the baseline's, so it may do other work."""
    ranks: bool = False
    """Each side is compared with the fastest, and not with the first."""


class Conditions(BaseModel):
    """The state of the GPU while it worked."""

    uuid: str = Field(description="The GPU's UUID.")
    sm_mhz: tuple[int, int] | None = Field(
        description="The lowest and the highest clock of its SMs that were seen."
    )
    memory_mhz: tuple[int, int] | None = Field(
        description="The lowest and the highest clock of its memory that were seen."
    )
    hottest: int | None = Field(description="Its highest temperature, in degrees Celsius.")
    throttled: list[str] = Field(description="Why the driver held the clocks down.")
    other_processes: int | None = Field(
        description="The most other processes that were on the GPU between runs."
    )


class SideTime(BaseModel):
    name: str
    symbol: str = ""
    shape: Shape | None = None
    registers: int | None = None
    nanoseconds: float
    percentiles: list[float]
    launches: int
    """Of all runs together."""
    runs: int
    against: int | None = None
    difference: Difference | None = None
    rank: int | None = None


class Results(BaseModel):
    rows: list[dict[int, SideTime]]
    """One for each kernel, with its time on each side that has it."""
    failures: dict[int, Problem]
    """The sides that dropped out."""
    rounds: int
    seconds: float
    conditions: Conditions | None
