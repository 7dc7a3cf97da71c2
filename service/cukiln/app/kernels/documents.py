"""What the kernel routes answer with, beside the rows, changes and findings of core.kernels."""

from typing import Literal

from pydantic import BaseModel, Field

from cukiln.core.kernels.compare import Change, RequestChange
from cukiln.core.problems import Problem
from cukiln.core.recipe.gates import GateName

Progress = Literal["pending", "ready"]


class ArchTotal(BaseModel):
    variant: str = Field(description="The variant's name.")
    arch: str = Field(description="Such as sm_90a, or compute_90 for PTX.")
    kernels: int = Field(description="How many kernels this variant has for this arch.")
    code_bytes: int = Field(description="The size of their code together.")


class ArtifactBytes(BaseModel):
    path: str = Field(description="The artifact's path in the build.")
    size: int = Field(description="Of the whole file, in bytes.")
    bytes_by_arch: dict[str, int] = Field(description="As stored, so after compression.")


class KernelSummary(BaseModel):
    kernels: int = Field(description="A kernel counts once for each arch and variant.")
    spilling: int = Field(description="Kernels that are known to spill registers.")
    spills_unknown: int = Field(description="Kernels whose compile lacked -Xptxas=-v.")
    totals: list[ArchTotal] = Field(description="One for each variant and arch.")
    largest_artifacts: list[ArtifactBytes] = Field(description="Of those with device code.")
    problems: list[Problem] = Field(description="Artifacts that could not be read.")


class Measurement(BaseModel):
    status: Progress = Field(description="While it is pending a worker is at it: ask again.")
    summary: KernelSummary = Field(description="Holds the measured spills once it is ready.")


class Listing(BaseModel):
    status: Progress = Field(description="While it is pending a worker is at it: ask again.")
    text: str = Field(default="", description="Empty while it is pending.")


class CodeDiff(Listing):
    """`text` is a unified diff of normalised SASS, or of PTX."""

    instructions_before: int = Field(default=0, description="How many the first kernel has.")
    instructions_after: int = Field(default=0, description="How many the second kernel has.")
    opcodes: dict[str, int] = Field(default={}, description="How each one's count moved.")


class DiffSide(BaseModel):
    build: str = Field(description="The build's id.")
    variants: list[str] = Field(description="Each is compared with the other side's in its place.")
    unpaired_variants: list[str] = Field(description="The other side has none to compare with.")
    draft: bool = Field(default=False, description="It reused compiles on likeness alone.")
    complete: bool = Field(
        default=True,
        description="False if it ended before all was built. What it lacks is then not compared.",
    )


class FileChange(BaseModel):
    path: str = Field(description="Among the sources, or among the build's artifacts.")
    change: Change = Field(description="Whether the file came, went or has other bytes.")
    size_before: int | None = Field(description="In bytes. Null for a file that was added.")
    size_after: int | None = Field(description="In bytes. Null for a file that was removed.")


class Diff(BaseModel):
    before: DiffSide = Field(description="The first build, and its variants that are compared.")
    after: DiffSide = Field(description="The second build, and its variants that are compared.")
    request: list[RequestChange] = Field(description="What was asked for differently.")
    sources: list[FileChange] = Field(description="The first 200 source files that differ.")
    sources_changed: int = Field(description="How many source files came, went or changed.")
    artifacts_changed: int = Field(description="How many artifacts came, went or changed.")
    added: int = Field(description="Kernels that only the second side has.")
    removed: int = Field(description="Kernels that only the first side has.")
    changed: int = Field(description="Kernels whose code or figures differ.")
    unchanged: int = Field(description="Kernels that are the same on both sides.")
    not_compared: int = Field(
        default=0, description="Kernels that an incomplete side lacks, and may yet have built."
    )
    spills_unknown: int = Field(
        default=0, description="Changes whose spills were not measured. `deltas` lacks them."
    )
    deltas: dict[str, float] = Field(description="Spill and code bytes, summed over the changes.")


class GateResult(BaseModel):
    gate: GateName = Field(description="Its key under [gates] in the recipe.")
    action: Literal["fail", "warn"] = Field(description="What a finding does to the build.")
    limit: float = Field(description="The budget, or the tolerance against the baseline.")
    status: Literal["passed", "warned", "failed", "not-run", "not-checked"] = Field(
        description="not-run: it checked nothing. not-checked: it found nothing, but missed some."
    )
    checked: int = Field(description="How many kernels and artifacts it checked.")
    not_checked: int = Field(description="Kernels that lack the figure, or a baseline for it.")
    findings: int = Field(description="How many are beyond it, without the waived ones.")
    waived: int = Field(description="How many findings a waiver covers.")


class GateReport(BaseModel):
    status: Literal["passed", "warned", "failed", "not-run"] = Field(
        description="not-run: the recipe has no gates, or the build did not get as far."
    )
    baseline: str | None = Field(default=None, description="The build that it compared with.")
    gates: list[GateResult] = Field(default=[], description="One for each gate of the recipe.")
    problems: list[Problem] = Field(default=[], description="Findings, and what went unchecked.")
