"""A unit is one piece of a build's work, such as a compile, a link or a test."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from cukiln.core.actions.usage import ANY_ARCH, CompilePhase, Phases, Usage
from cukiln.core.toolchains.arch import arch_named

TOOL = "tool"
"""The kind of a stretch in which a driver had no call of a compiler open."""


@dataclass(eq=False)
class Unit:
    name: str
    kind: str
    variant: str
    start: float
    """Seconds since the build was created."""
    end: float
    asked: float
    """When it was asked for. It may then have waited for a slot."""
    step: str | None = None
    driver: str | None = None
    """The name of the driver that it is a part of."""
    source: str | None = None
    archs: tuple[str, ...] = ()
    worker: str = ""
    usage: Usage | None = None
    peak_memory: int = 0
    takes_slot: bool = True
    has_failed: bool = False
    needs: list[str] = field(default_factory=list)
    """The units whose outputs it is known to read."""
    follows_compiles: bool = False
    """It reads an archive, so any compile that ended before it was asked for may be in that."""

    @property
    def seconds(self) -> float:
        return self.end - self.start

    @property
    def phases(self) -> Phases:
        if self.usage and self.kind == "host-compile":
            return {"host": {ANY_ARCH: self.usage.cpu_seconds}}
        return self.usage.phases if self.usage else {}


def by_phase(units: Iterable[Unit]) -> dict[CompilePhase, float]:
    sums: dict[CompilePhase, float] = {"preprocess": 0, "cicc": 0, "ptxas": 0, "host": 0}
    for unit in units:
        for phase, by_arch in unit.phases.items():
            sums[phase] += sum(by_arch.values())
    return sums


def arch_of(unit: Unit, target: str) -> str:
    """The unit's arch for a phase's, which does not tell PTX from machine code or 90 from 90a.

    A probe has none of its own, since it is for whatever arch nvcc takes by default.
    """
    if target == ANY_ARCH:
        return ANY_ARCH
    named = arch_named(f"sm_{target}")
    alike = [arch for arch in map(arch_named, unit.archs) if arch.number == named.number]
    return str(min(alike, key=lambda arch: (arch.real != named, arch.virtual), default=ANY_ARCH))
