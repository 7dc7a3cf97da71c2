"""The documents of a build's profile. Times are seconds, and moments count from its creation."""

from dataclasses import dataclass

from cukiln.client.document import Document


@dataclass(frozen=True)
class CpuTime(Document):
    total: float
    preprocess: float
    cicc: float
    ptxas: float
    host: float
    other: float


@dataclass(frozen=True)
class ProfileUnit(Document):
    name: str
    kind: str
    step: str | None
    variant: str
    source: str | None
    archs: tuple[str, ...]
    worker: str
    start: float
    seconds: float
    cpu: CpuTime | None
    peak_memory: int | None


@dataclass(frozen=True)
class Cost(Document):
    name: str
    cpu: CpuTime


@dataclass(frozen=True)
class Lull(Document):
    start: float
    seconds: float
    busy: float
    running: str | None


@dataclass(frozen=True)
class Slots(Document):
    count: int
    idle_seconds: float
    idle_share: float
    lulls: tuple[Lull, ...]


@dataclass(frozen=True)
class Memory(Document):
    peak: int
    largest: ProfileUnit


@dataclass(frozen=True)
class Profile(Document):
    build: str
    seconds: float
    units: int
    reused: int
    untimed: int
    cpu: CpuTime | None
    slowest: tuple[ProfileUnit, ...]
    critical_path: tuple[ProfileUnit, ...]
    critical_seconds: float
    slots: Slots | None
    memory: Memory | None
    archs: tuple[Cost, ...]
    variants: tuple[Cost, ...]


@dataclass(frozen=True)
class HeaderCost(Document):
    path: str
    compiles: int
    cpu_seconds: float


@dataclass(frozen=True)
class HeaderCosts(Document):
    compiles: int
    unknown: int
    cpu_seconds: float
    items: tuple[HeaderCost, ...]


@dataclass(frozen=True)
class TracedCost(Document):
    name: str
    count: int
    seconds: float
    own_seconds: float


@dataclass(frozen=True)
class TimeTrace(Document):
    step: str
    phases: tuple[TracedCost, ...]
    headers: tuple[TracedCost, ...]
    templates: tuple[TracedCost, ...]
    functions: tuple[TracedCost, ...]
