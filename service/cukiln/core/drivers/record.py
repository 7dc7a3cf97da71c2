"""A driver's record of the compiles that it asked for, and of what it built."""

from pydantic import BaseModel

from cukiln.core import sandbox
from cukiln.core.actions.action import Result
from cukiln.core.plan.steps import Step

RECORD = f"{sandbox.OUTPUTS}/driver.json"
"""Among a driver's outputs, so that a build that reuses the driver can list its compiles."""


class Compile(BaseModel):
    step: Step
    """Its name is a label, and it has no variant, until `Step.under` gives it a driver."""
    result: Result


class InPlace(Compile):
    """What ran in the driver's own sandbox, and so was no step while the driver ran."""

    why: str | None = None
    """None if its result was reused."""


class DriverRecord(BaseModel):
    compiles: list[Compile]
    macros: list[str]
    """Those that any nvcc call defined."""
    archs: list[str]
    """Those whose code is in what it built."""
    in_place: list[InPlace] = []
    """Its configure, and the host calls that were not reused."""
