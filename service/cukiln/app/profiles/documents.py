"""The documents of a build's profile. Times are seconds, and moments count from its creation."""

from typing import Literal

from pydantic import BaseModel, Field


class CpuTime(BaseModel):
    total: float = Field(description="Seconds of user and system time in the sandboxes.")
    preprocess: float = Field(description="The part spent in preprocessing CUDA sources.")
    cicc: float = Field(description="The part spent in cicc, which compiles device code to PTX.")
    ptxas: float = Field(description="The part spent in ptxas, which compiles PTX to machine code.")
    host: float = Field(description="C and C++ compiles, and the host's side of CUDA sources.")
    other: float = Field(description="The rest: links, tests, the build tool and nvcc itself.")


class ProfileUnit(BaseModel):
    """One piece of work that ran: a step, or a part of a project's own build."""

    name: str = Field(description="The step's name, or one for that part of it.")
    kind: str = Field(description="A step's kind, or `tool` where no compiler was running.")
    step: str | None = Field(description="The step that it is, or is a part of.")
    variant: str = Field(description="The variant that it built; empty if it served all.")
    source: str | None = Field(description="The file that it compiled, if any.")
    archs: list[str] = Field(description="The archs that it compiled for.")
    worker: str = Field(description="The worker that ran it.")
    start: float = Field(description="When it began, in seconds after the build's creation.")
    seconds: float = Field(description="How long it ran.")
    cpu: CpuTime | None = Field(description="Its CPU time; null where that was not measured.")
    peak_memory: int | None = Field(
        description="The most memory that it used, in bytes; null where that was not measured."
    )


class Cost(BaseModel):
    name: str = Field(
        description="The arch or the variant; empty for work that serves all of them."
    )
    cpu: CpuTime = Field(description="The CPU time that was spent on it.")


class SlotUse(BaseModel):
    start: float = Field(
        description="When this stretch began, in seconds after the build's creation."
    )
    seconds: float = Field(description="How long it lasted.")
    busy: float = Field(description="How many slots the build used in it, on average.")


class Lull(SlotUse):
    """At least half of the slots were idle."""

    running: str | None = Field(description="The unit that ran for the longest part of it.")


class Slots(BaseModel):
    count: int = Field(description="The compile slots of the workers. Other builds share them.")
    idle_seconds: float = Field(
        description="The time in which this build did not use a slot, summed over the slots."
    )
    idle_share: float = Field(description="That as a share of all the slots' time, from 0 to 1.")
    lulls: list[Lull] = Field(
        description="The most wasteful few of the stretches in which at least half of the slots "
        "were idle."
    )
    course: list[SlotUse] = Field(description="The whole build, in equal stretches.")


class Memory(BaseModel):
    peak: int = Field(
        description="In bytes, the largest sum of the peaks of units that ran at once."
    )
    largest: ProfileUnit = Field(description="The unit that used the most memory.")


class Profile(BaseModel):
    build: str = Field(description="The build's id.")
    seconds: float = Field(description="How long the build took, or has taken so far.")
    units: int = Field(description="How many pieces of work ran.")
    reused: int = Field(description="How many more came from a cache.")
    untimed: int = Field(
        description="Compiles that had to run in their build tool's sandbox, and are no units. "
        "Their CPU time is in the sums, but their slots count as idle."
    )
    cpu: CpuTime | None = Field(
        description="The CPU time of all its work. Null if nothing ran, or an earlier release ran "
        "it."
    )
    slowest: list[ProfileUnit] = Field(description="The first few of /profile/units.")
    critical_path: list[ProfileUnit] = Field(
        description="The longest chain of units that each needed the one before."
    )
    critical_seconds: float = Field(
        description="That chain's time. No number of slots can shorten it."
    )
    slots: Slots | None = Field(
        description="How it used the workers' slots; null if their number is not known."
    )
    memory: Memory | None = Field(description="Its use of memory; null if none was measured.")
    archs: list[Cost] = Field(description="The CPU time of each arch, the most costly first.")
    variants: list[Cost] = Field(description="The CPU time of each variant, the most costly first.")


class HeaderCost(BaseModel):
    path: str = Field(description="The header's path in the sources.")
    compiles: int = Field(description="How many compiles read it, in all variants.")
    cpu_seconds: float = Field(description="What those take with nothing cached.")


class HeaderCosts(BaseModel):
    compiles: int = Field(description="How many compiles the build has, with the reused.")
    unknown: int = Field(description="Of those, how many have no record of what they read.")
    cpu_seconds: float = Field(description="What all the others take with nothing cached.")
    items: list[HeaderCost] = Field(description="This page's headers, the most costly first.")
    next: str | None = Field(description="Pass as `cursor` for the next page; null at the end.")


class TracedCost(BaseModel):
    name: str = Field(description="The phase, header, template or function.")
    count: int = Field(description="How often the trace has it.")
    seconds: float = Field(
        description="Its time, with all that it includes or instantiates in turn."
    )
    own_seconds: float = Field(
        description="Its time without the others of its list that ran within it."
    )


class TimeTrace(BaseModel):
    """What nvcc's own trace says of one compile, summed over its archs. Each list has the most
    costly few."""

    status: Literal["pending", "ready"] = Field(
        description="While it is `pending`, the lists are empty: ask again."
    )
    step: str = Field(description="The name of the compile that is traced.")
    phases: list[TracedCost] = Field(
        default=[], description="The time of each phase of the compile."
    )
    headers: list[TracedCost] = Field(default=[], description="The time of parsing each header.")
    templates: list[TracedCost] = Field(
        default=[], description="The time of each template, over all its instantiations."
    )
    functions: list[TracedCost] = Field(
        default=[], description="The time of each function in the optimiser and in ptxas."
    )
