"""What the benchmark routes answer with."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from cukiln.app.documents import FlagValues
from cukiln.core.recipe.fields import Table, Text
from cukiln.core.test_reports.cases import GpuKind
from cukiln.core.timing.intervals import Verdict
from cukiln.core.timing.results import Conditions

Outcome = Literal["measured", "same-bytes", "not-run", "failed", "rejected"]


class AskedBenchmarks(Table):
    against: Text | None = None
    """ID, or ID:variant. Default: the build's own baseline."""
    variant: Text | None = None
    """Default: every variant."""


class BenchmarkRun(BaseModel):
    """One benchmark of one variant."""

    benchmark: str
    variant: str
    outcome: Outcome = Field(description="rejected: the variant failed a test, and was not timed.")
    reason: str = Field(default="", description="Why it has no time, or no comparison.")
    against: str | None = Field(default=None, description="The baseline's side, as ID:variant.")
    is_edited: bool = Field(default=False, description="Its own files are not the baseline's.")
    step: str | None = None
    gpu: GpuKind | None = None
    conditions: Conditions | None = None
    rounds: int = 0
    seconds: float = Field(default=0, description="Of the whole trial, with all its sides.")


class BenchmarkReport(BaseModel):
    runs: list[BenchmarkRun] = []
    verdicts: dict[Verdict, int] = Field(default={}, description="How many timings have each.")
    is_ranking: bool = False


class Time(BaseModel):
    build: str
    variant: str
    name: str = Field(description="A kernel, demangled, or a case of the benchmark's own report.")
    shape: str = Field(description="Grid, block and dynamic shared bytes; empty for a case.")
    kernel: int | None = Field(description="Its number in that build's kernel report.")
    nanoseconds: float = Field(description="Of one launch: the mean of the middle half.")
    percentiles: list[float] = Field(description="The 5th, 25th, 50th, 75th and 95th.")
    launches: int
    runs: int


class Timing(Time):
    """One kernel's time in one benchmark and variant."""

    number: int = Field(default=0, description="Its place in the build's list; names it in URLs.")
    group: int = Field(description="Shared by the timings of one kernel in one trial.")
    benchmark: str
    flags: FlagValues = Field(
        description="All but those that are at their default in every variant."
    )
    against: Time | None = Field(default=None, description="Measured in turn with it.")
    verdict: Verdict | None = None
    ratio: float | None = Field(default=None, description="Above 1 is slower.")
    low: float | None = Field(default=None, description="The ratio's interval.")
    high: float | None = None
    causes: list[str] = Field(default=[], description="What changed in it, the likeliest first.")
    rank: int | None = Field(default=None, description="Under `tune`. A tie shares one.")
    is_tied: bool = False
    gpu: str | None = Field(description="Its name.")


class PastTiming(BaseModel):
    build: str
    created_at: datetime
    commit: str | None
    timing: Timing
