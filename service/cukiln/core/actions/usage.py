"""The CPU time of a run, and the phases and archs that it went to."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel, ConfigDict

CompilePhase = Literal["preprocess", "cicc", "ptxas", "host"]
"""`host` is the host's side of a CUDA source (cudafe++, compiler, assembler), or a C++ compile."""
Phases = dict[CompilePhase, dict[str, float]]
ANY_ARCH = ""


class Usage(BaseModel):
    model_config = ConfigDict(frozen=True)

    cpu_seconds: float
    """User and system time of every process in the sandbox."""
    phases: Phases = {}
    """The part that compilers took, by phase and by an arch's number and suffix, such as 90a.
    The preprocessor knows only the number. What serves every arch is under ANY_ARCH."""
    served_seconds: float = 0
    """What the phases that it took from the phase cache had cost when they ran."""
    cacheable_phases: dict[str, float] = {}
    """The cost of each such phase, run or served, by its key's start. Compiles may share one."""
    started_at: float = 0
    """When the result's `seconds` began, which is after a toolchain's install."""
    slots: int = 0
    """How many compiles its worker runs at once."""


PhaseTime = tuple[CompilePhase, str, float]
"""With its arch and its seconds."""


def summed(times: Iterable[PhaseTime]) -> Phases:
    phases: Phases = {}
    for phase, arch, seconds in times:
        by_arch = phases.setdefault(phase, {})
        by_arch[arch] = round(by_arch.get(arch, 0) + seconds, 4)
    return phases
