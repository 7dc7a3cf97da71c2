"""The documents of a build's profile. Times are seconds, and moments count from its creation."""

from typing import Literal

from pydantic import BaseModel, Field


class CpuTime(BaseModel):
    total: float = Field(description="User and system time in the sandboxes.")
    preprocess: float
    cicc: float
    ptxas: float
    host: float = Field(description="C and C++ compiles, and the host's side of CUDA sources.")
    other: float = Field(description="The rest: links, tests, the build tool and nvcc itself.")


class ProfileUnit(BaseModel):
    """One piece of work that ran: a step, or a part of a project's own build."""

    name: str
    kind: str = Field(description="A step's kind, or `tool` where no compiler was running.")
    step: str | None = Field(description="The step that it is, or is a part of.")
    variant: str
    source: str | None
    archs: list[str]
    worker: str
    start: float
    seconds: float
    cpu: CpuTime | None = Field(description="Null where it was not measured.")
    peak_memory: int | None


class Cost(BaseModel):
    name: str = Field(description="Empty for what serves every arch, or every variant.")
    cpu: CpuTime


class SlotUse(BaseModel):
    start: float
    seconds: float
    busy: float = Field(description="How many slots, on average.")


class Lull(SlotUse):
    """At least half of the slots were idle."""

    running: str | None = Field(description="The unit that ran for the longest part of it.")


class Slots(BaseModel):
    count: int = Field(description="The compile slots of the workers. Other builds share them.")
    idle_seconds: float = Field(description="Summed over the slots that this build did not use.")
    idle_share: float
    lulls: list[Lull] = Field(description="The most wasteful few.")
    course: list[SlotUse] = Field(description="The whole build, in equal stretches.")


class Memory(BaseModel):
    peak: int = Field(description="The largest sum of the peaks of units that ran at once.")
    largest: ProfileUnit


class Profile(BaseModel):
    build: str
    seconds: float
    units: int = Field(description="How many ran.")
    reused: int = Field(description="How many more came from a cache.")
    untimed: int = Field(
        description="Compiles that had to run in their build tool's sandbox, and are no units. "
        "Their CPU time is in the sums, but their slots count as idle."
    )
    cpu: CpuTime | None = Field(description="Null if nothing ran, or an earlier release ran it.")
    slowest: list[ProfileUnit] = Field(description="The first few of /profile/units.")
    critical_path: list[ProfileUnit]
    critical_seconds: float
    slots: Slots | None
    memory: Memory | None
    archs: list[Cost]
    variants: list[Cost]


class HeaderCost(BaseModel):
    path: str
    compiles: int = Field(description="How many read it, in all variants.")
    cpu_seconds: float = Field(description="What those take with nothing cached.")


class HeaderCosts(BaseModel):
    compiles: int
    unknown: int = Field(description="Of those, how many have no record of what they read.")
    cpu_seconds: float = Field(description="Of all the others.")
    items: list[HeaderCost] = Field(description="The most costly first.")
    next: str | None = Field(description="Pass as `cursor` for the next page; null at the end.")


class TracedCost(BaseModel):
    name: str
    count: int
    seconds: float = Field(description="With all that it includes or instantiates in turn.")
    own_seconds: float = Field(description="Without the others of its list that ran within it.")


class TimeTrace(BaseModel):
    """What nvcc's own trace says of one compile, summed over its archs. Each list has the most
    costly few."""

    status: Literal["pending", "ready"]
    step: str
    phases: list[TracedCost] = []
    headers: list[TracedCost] = []
    templates: list[TracedCost] = Field(default=[], description="Over all their instantiations.")
    functions: list[TracedCost] = Field(default=[], description="In the optimiser and in ptxas.")
