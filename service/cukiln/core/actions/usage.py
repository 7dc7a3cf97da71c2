"""The CPU time of a run, and the phases and archs that it went to."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

CompilePhase = Literal["preprocess", "cicc", "ptxas", "host"]
"""`host` is the host's side of a CUDA source (cudafe++, compiler, assembler), or a C++ compile."""
ANY_ARCH = ""


class Usage(BaseModel):
    model_config = ConfigDict(frozen=True)

    cpu_seconds: float
    """User and system time of every process in the sandbox."""
    phases: dict[CompilePhase, dict[str, float]] = {}
    """The part that compilers took, by phase and by an arch's number and suffix, such as 90a.
    The preprocessor knows only the number. What serves every arch is under ANY_ARCH."""
    slots: int = 0
    """How many compiles its worker runs at once."""
