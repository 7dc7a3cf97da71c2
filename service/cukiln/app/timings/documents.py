"""What the benchmark routes answer with."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from cukiln.app.documents import FlagValues
from cukiln.core.kernels.spelling import brief_name
from cukiln.core.recipe.fields import Table, Text
from cukiln.core.test_reports.cases import GpuKind
from cukiln.core.timing.intervals import Verdict
from cukiln.core.timing.results import Conditions

BenchmarkOutcome = Literal["measured", "same-bytes", "not-run", "failed", "rejected"]


class AskedBenchmarks(Table):
    against: Text | None = None
    """The build to compare with, as ID or ID:variant. Default: the build's own baseline."""
    variant: Text | None = None
    """The only variant to time. Default: every variant."""


class BenchmarkRun(BaseModel):
    """One benchmark of one variant."""

    benchmark: str = Field(description="The name of the recipe's `[benchmarks]` table.")
    variant: str = Field(description="The variant's name.")
    outcome: BenchmarkOutcome = Field(
        description="What became of it. `same-bytes`: it is the baseline's program, so it needed "
        "no run. `rejected`: the variant failed a test, and was not timed."
    )
    reason: str = Field(default="", description="Why it has no time, or no comparison.")
    against: str | None = Field(default=None, description="The baseline's side, as ID:variant.")
    is_edited: bool = Field(default=False, description="Its own files are not the baseline's.")
    step: str | None = Field(
        default=None, description="The name of the step that ran it, if one did."
    )
    gpu: GpuKind | None = Field(default=None, description="The GPU that it ran on, if any.")
    conditions: Conditions | None = Field(
        default=None, description="That GPU's state during the run, if it was recorded."
    )
    rounds: int = Field(
        default=0, description="How many rounds there were. In a round each side runs once."
    )
    seconds: float = Field(
        default=0, description="How long the whole trial took, with all its sides."
    )


class BenchmarkReport(BaseModel):
    runs: list[BenchmarkRun] = Field(default=[], description="One for each benchmark and variant.")
    verdicts: dict[Verdict, int] = Field(
        default={}, description="How many timings have each verdict."
    )
    is_ranking: bool = Field(
        default=False, description="True under `tune`, which compares the variants with each other."
    )


class Time(BaseModel):
    build: str = Field(description="The id of the build whose code was timed.")
    variant: str = Field(description="The variant that was timed.")
    name: str = Field(description="A kernel, demangled, or a case of the benchmark's own report.")
    shape: str = Field(description="Grid, block and dynamic shared bytes; empty for a case.")
    kernel: int | None = Field(description="Its number in that build's kernel report.")
    nanoseconds: float = Field(description="The time of one launch: the mean of the middle half.")
    percentiles: list[float] = Field(
        description="The 5th, 25th, 50th, 75th and 95th percentiles, in nanoseconds."
    )
    launches: int = Field(description="How many launches were timed, in all runs together.")
    runs: int = Field(description="How many runs of the benchmark they come from.")

    @property
    def label(self) -> str:
        """Its name in a message."""
        return brief_name(self.name) + self.shape if self.shape else self.name[:200]


class Timing(Time):
    """One kernel's time in one benchmark and variant."""

    number: int = Field(default=0, description="Its place in the build's list; names it in URLs.")
    group: int = Field(description="Shared by the timings of one kernel in one trial.")
    benchmark: str = Field(description="The name of the recipe's `[benchmarks]` table.")
    flags: FlagValues = Field(
        description="The variant's flags, but for those that are at their default in every variant."
    )
    against: Time | None = Field(
        default=None,
        description="The time that it is compared with, which was measured in turn with it.",
    )
    verdict: Verdict | None = Field(
        default=None,
        description="How it compares with `against`. `unsure`: neither a change nor sameness "
        "could be shown in the time. Null if it was not compared.",
    )
    ratio: float | None = Field(
        default=None, description="Its time over that of `against`, so above 1 is slower."
    )
    low: float | None = Field(
        default=None, description="The lower end of the ratio's confidence interval."
    )
    high: float | None = Field(default=None, description="The upper end of that interval.")
    causes: list[str] = Field(default=[], description="What changed in it, the likeliest first.")
    rank: int | None = Field(
        default=None,
        description="Under `tune`, its place among the variants, from 1. A tie shares one.",
    )
    is_tied: bool = Field(default=False, description="Whether another variant shares its rank.")
    gpu: str | None = Field(description="The name of the GPU that it ran on.")


class PastTiming(BaseModel):
    build: str = Field(description="The id of the build that measured it.")
    created_at: datetime = Field(description="When that build was accepted.")
    commit: str | None = Field(description="That build's git commit, if it has one.")
    timing: Timing = Field(description="What it measured.")
