"""The [gates] table of a recipe."""

import re
from typing import Annotated, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from cukiln.core.recipe.fields import OR_ONE, Archs, Table, Text, Words, listed

GateName = Literal[
    "new_spills",
    "register_growth",
    "occupancy_loss",
    "size_growth",
    "slower",
    "max_registers",
    "max_spill_bytes",
    "max_stack_bytes",
    "max_shared_bytes",
    "min_occupancy",
    "max_kernel_bytes",
    "max_artifact_bytes",
]
GATE_NAMES: tuple[GateName, ...] = get_args(GateName)
GateAction = Literal["fail", "warn"]
_PERCENT = re.compile(r"\s*([0-9]+(?:\.[0-9]+)?)\s*%\s*")
Limit = Annotated[float, Field(ge=0, le=2**53, strict=True)]


class Tolerance(Table):
    action: GateAction = "fail"
    """Whether a finding fails the build or only warns."""
    limit: Limit = 0
    """How much worse than the baseline still passes."""


class Budget(Table):
    action: GateAction = "fail"
    """Whether a finding fails the build or only warns."""
    limit: Limit
    """The worst figure that still passes."""


def _expand_shorthand(value: object) -> object:
    if value == "off" or value is False:
        return None
    if isinstance(value, str) or value is True:
        return {"action": "fail" if value is True else value}
    return {"limit": value} if isinstance(value, int | float) else value


def _in_percent(value: object) -> object:
    if isinstance(value, dict) and "limit" in value:
        return value | {"limit": _in_percent(value["limit"])}
    if isinstance(value, str) and (found := _PERCENT.fullmatch(value)):
        return float(found[1])
    if isinstance(value, str) and value not in ("off", *get_args(GateAction)):
        raise ValueError('write a percentage such as "3%", or "fail", "warn" or "off"')
    return value


Percent = Annotated[str, Field(pattern=f"^{_PERCENT.pattern}$")]
InPercent = Annotated[
    Tolerance | None,
    BeforeValidator(
        lambda value: _expand_shorthand(_in_percent(value)),
        json_schema_input_type=Tolerance | GateAction | Limit | Percent | None,
    ),
]
Relative = Annotated[
    Tolerance | None,
    BeforeValidator(
        _expand_shorthand, json_schema_input_type=Tolerance | GateAction | Limit | None
    ),
]
Fixed = Annotated[
    Budget | None, BeforeValidator(_expand_shorthand, json_schema_input_type=Budget | Limit | None)
]


class Waiver(Table):
    kernels: Annotated[Words, Field(min_length=1)]
    """Patterns for a kernel's name, symbol or source, an artifact's path or a benchmark."""
    gates: Annotated[tuple[GateName, ...], BeforeValidator(listed), OR_ONE] = ()
    """The gates that it waives. With none, every gate."""
    archs: Archs = ()
    """The archs that it applies to. With none, every arch."""
    reason: Text = ""
    """Why it is waived. Each finding that it covers shows this."""


class Gates(Table):
    new_spills: Relative = None
    """More bytes of spill stores than the baseline's kernel has."""
    register_growth: Relative = None
    """More registers than the baseline's kernel has."""
    occupancy_loss: Relative = None
    """Less occupancy than the baseline's kernel has, in percentage points."""
    size_growth: InPercent = None
    """A kernel's code or an artifact that is larger than the baseline's, in percent."""
    slower: InPercent = None
    """A kernel that a benchmark finds slower than the baseline's, in percent."""
    max_registers: Fixed = None
    """The most registers that a kernel may use for each thread."""
    max_spill_bytes: Fixed = None
    """The most bytes of spill stores that a kernel may have, with its callees'."""
    max_stack_bytes: Fixed = None
    """The largest stack that a kernel may have."""
    max_shared_bytes: Fixed = None
    """The most static shared memory that a kernel may use."""
    min_occupancy: Fixed = None
    """The least theoretical occupancy that a kernel may have, in percent."""
    max_kernel_bytes: Fixed = None
    """The most code that a kernel may have."""
    max_artifact_bytes: Fixed = None
    """The largest size that an artifact may have."""
    missing_baseline: GateAction = "warn"
    """What to do when a gate needs a baseline, and there is none to use."""
    waive: tuple[Waiver, ...] = ()
    """Exceptions for some kernels, artifacts or benchmarks."""

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.min_occupancy and self.min_occupancy.limit > 100:
            raise ValueError("min_occupancy is a percentage, so it is at most 100")
        return self

    @property
    def rules(self) -> dict[GateName, Tolerance | Budget]:
        return {name: rule for name in GATE_NAMES if (rule := getattr(self, name))}
