"""What the service asks of a test run, and what a worker answers."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict

from cukiln.core import sandbox
from cukiln.core.text import without_colour

KIND = "test"
CASES = f"{sandbox.OUTPUTS}/cases.json"
"""Among a run's outputs, beside its attachments."""
BUILT = "/built"
"""Among a driver's outputs: all that it wrote under /src, for the tests to run in."""
REPORTS = "test-reports"
"""The artifacts' folder for reports, and the step that they are credited to."""
GPU_PREFIX = "gpu:"

Outcome = Literal["passed", "failed", "skipped", "not_run"]
_Output = Annotated[str, AfterValidator(without_colour)]


class GpuKind(BaseModel):
    """GPUs that are taken to give the same results."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    name: str
    """The model, as the driver names it."""
    capability: str
    """The compute capability, such as 9.0."""
    driver: str
    """The driver's version."""

    def __str__(self) -> str:
        return f"{self.name} ({self.capability}, driver {self.driver})"

    @property
    def tag(self) -> str:
        return f"{GPU_PREFIX}{self}"


class Terms(BaseModel):
    """What an action needs beyond its command in order to be a test. All of it is in its key."""

    model_config = ConfigDict(frozen=True)

    name: str
    seconds: float
    reports: tuple[str, ...] = ()
    attach: tuple[str, ...] = ()
    """Both are patterns from the action's folder."""
    gpu: GpuKind | None = None
    runtime: str | None = None
    """The tree of a bare sandbox, to be used in place of the toolchain."""


class Case(BaseModel):
    suite: str = ""
    name: str
    outcome: Outcome
    seconds: float = 0
    message: _Output = ""
    detail: _Output = ""


class Cases(BaseModel):
    cases: list[Case]


def count(cases: Iterable[Case]) -> dict[str, int]:
    counted = Counter[str](case.outcome for case in cases)
    return {outcome: counted[outcome] for outcome in ("passed", "failed", "skipped", "not_run")}
