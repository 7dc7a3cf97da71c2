"""The compiles that a driver asks for: how their steps are named, and the driver's record."""

import re

from pydantic import BaseModel

from cukiln.core import sandbox
from cukiln.core.actions.action import Result
from cukiln.core.plan.steps import Step

RECORD = f"{sandbox.OUTPUTS}/driver.json"
"""Among a driver's outputs, so that a build that reuses the driver can list its compiles."""
_DRIVEN = re.compile(r"([^/]+/(?:make|cmake|bazel|meson|command))@")


class Compile(BaseModel):
    step: Step
    """Its name is a label, and it has no variant, until `under` gives it a driver."""
    result: Result


class DriverRecord(BaseModel):
    compiles: list[Compile]
    macros: list[str]
    """Those that any nvcc call defined."""
    archs: list[str]
    """Those whose code is in what it built."""


def under(driver: str, step: Step) -> Step:
    variant = driver.partition("/")[0]
    return step.model_copy(update={"name": f"{driver}@{step.name}", "variant": variant})


def driver_step_of(name: str) -> str | None:
    """The name of the step that asked for this one, if any did."""
    return found[1] if (found := _DRIVEN.match(name)) else None
