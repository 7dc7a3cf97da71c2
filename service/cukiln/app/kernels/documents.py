"""What the kernel routes answer with, beside the rows, changes and findings of core.kernels."""

from typing import Literal

from pydantic import BaseModel, Field

from cukiln.core.kernels.compare import Change, RequestChange
from cukiln.core.problems import Problem
from cukiln.core.recipe.gates import GateName

Progress = Literal["pending", "ready"]


class ArchTotal(BaseModel):
    variant: str
    arch: str
    kernels: int
    code_bytes: int


class ArtifactBytes(BaseModel):
    path: str
    size: int
    bytes_by_arch: dict[str, int] = Field(description="As stored, so after compression.")


class KernelSummary(BaseModel):
    kernels: int
    spilling: int
    spills_unknown: int = Field(description="Kernels whose compile lacked -Xptxas=-v.")
    totals: list[ArchTotal]
    largest_artifacts: list[ArtifactBytes] = Field(description="Of those with device code.")
    problems: list[Problem] = Field(description="Artifacts that could not be read.")


class Measurement(BaseModel):
    status: Progress
    summary: KernelSummary


class Listing(BaseModel):
    status: Progress = Field(description="While it is pending a worker is at it: ask again.")
    text: str = ""


class CodeDiff(Listing):
    """`text` is a unified diff of normalised SASS, or of PTX."""

    instructions_before: int = 0
    instructions_after: int = 0
    opcodes: dict[str, int] = Field(default={}, description="How each one's count moved.")


class DiffSide(BaseModel):
    build: str
    variants: list[str] = Field(description="Each is compared with the other side's in its place.")
    unpaired_variants: list[str]
    draft: bool = False


class FileChange(BaseModel):
    path: str
    change: Change
    size_before: int | None
    size_after: int | None


class Diff(BaseModel):
    before: DiffSide
    after: DiffSide
    request: list[RequestChange]
    sources: list[FileChange] = Field(description="The first 200.")
    sources_changed: int
    artifacts_changed: int
    added: int
    removed: int
    changed: int
    unchanged: int
    deltas: dict[str, float] = Field(description="Spill and code bytes, summed over the changes.")


class GateResult(BaseModel):
    gate: GateName
    action: Literal["fail", "warn"]
    limit: float
    status: Literal["passed", "warned", "failed", "not-run"]
    checked: int
    not_checked: int
    findings: int = Field(description="Without the waived ones.")
    waived: int


class GateReport(BaseModel):
    status: Literal["passed", "warned", "failed", "not-run"] = Field(
        description="not-run: the recipe has no gates, or the build did not get as far."
    )
    baseline: str | None = None
    gates: list[GateResult] = []
    problems: list[Problem] = []
