"""Checks a build's kernels and artifacts against its gates and its baseline."""

import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from cukiln.core.kernels.compare import pair_kernels, pair_variants
from cukiln.core.kernels.rows import Kernel
from cukiln.core.kernels.spelling import brief_name, is_named
from cukiln.core.recipe.gates import Budget, GateName, Gates, Tolerance, Waiver
from cukiln.core.wheels.names import without_version

SPILL_GATES = ("new_spills", "max_spill_bytes")
Outcome = Literal["failed", "warned", "waived"]


class Finding(BaseModel):
    """One kernel or artifact that is beyond a gate."""

    gate: GateName = Field(description="The gate's key in the recipe's `[gates]`.")
    outcome: Outcome = Field(
        description="Whether it failed the build, only warned, or is covered by a waiver."
    )
    kernel: str | None = Field(
        description="The kernel's demangled name; null for a finding on an artifact."
    )
    number: int | None = Field(description="The kernel's number in the build's report.")
    arch: str | None = Field(description="The kernel's arch.")
    artifact: str = Field(
        description="The artifact's path. Empty for a timed kernel that is in no artifact."
    )
    before: float | None = Field(
        description="The baseline's figure, or the budget. A time is in nanoseconds."
    )
    after: float = Field(description="This build's figure, in the same unit.")
    message: str = Field(description="The finding as a sentence.")
    reason: str | None = Field(
        description="The reason that its waiver gives; null if it has no waiver."
    )


@dataclass(frozen=True)
class Side:
    """What a build made."""

    variants: Sequence[str]
    kernels: Sequence[Kernel]
    sizes: Mapping[str, int]
    """By the artifact's path."""


@dataclass
class Judged:
    checked: int = 0
    not_checked: int = 0
    """Kernels that lack the figure, or whose arch or variant the baseline lacks."""
    findings: list[Finding] = field(default_factory=list)


class _Measure(NamedTuple):
    read: Callable[[Kernel], float | None]
    unit: str


_SPILLS = _Measure(lambda kernel: kernel.spills, "bytes of spill stores")
_REGISTERS = _Measure(lambda kernel: kernel.registers, "registers")
_OCCUPANCY = _Measure(lambda kernel: kernel.occupancy, "% occupancy")
_CODE = _Measure(lambda kernel: kernel.code_bytes, "bytes of code")
_MEASURES: dict[GateName, _Measure] = {
    "new_spills": _SPILLS,
    "register_growth": _REGISTERS,
    "occupancy_loss": _OCCUPANCY,
    "size_growth": _CODE,
    "max_registers": _REGISTERS,
    "max_spill_bytes": _SPILLS,
    "max_stack_bytes": _Measure(lambda kernel: kernel.stack_bytes, "bytes of stack"),
    "max_shared_bytes": _Measure(lambda kernel: kernel.shared_bytes, "bytes of shared memory"),
    "min_occupancy": _OCCUPANCY,
    "max_kernel_bytes": _CODE,
}


def judge(gates: Gates, head: Side, base: Side | None) -> dict[GateName, Judged]:
    """Leaves out the gates that need a baseline, where there is none."""
    earlier = _earlier_kernels(head, base) if base else {}
    results = {}
    for name, rule in gates.rules.items():
        if isinstance(rule, Tolerance) and base is None:
            continue
        gate = _Gate(gates, name, rule)
        if measure := _MEASURES.get(name):
            for kernel in head.kernels:
                gate.check_kernel(measure, kernel, earlier)
        if name == "max_artifact_bytes":
            for path, size in head.sizes.items():
                gate.check(path, size, rule.limit, "bytes")
        elif name == "size_growth" and base:
            for path, before in _earlier_sizes(head, base):
                gate.check(path, head.sizes[path], before, "bytes")
        results[name] = gate.judged
    return results


class _Gate:
    def __init__(self, gates: Gates, name: GateName, rule: Tolerance | Budget) -> None:
        self._gates, self._name, self._rule = gates, name, rule
        self.judged = Judged()

    def check_kernel(
        self, measure: _Measure, kernel: Kernel, earlier: Mapping[int, Kernel | None]
    ) -> None:
        if kernel.is_ptx and measure is not _CODE:
            return
        after, before = measure.read(kernel), None
        if isinstance(self._rule, Budget):
            before = self._rule.limit
        elif old := earlier.get(kernel.number):
            before = measure.read(old)
        elif kernel.number in earlier:
            # A new kernel has not grown, but its spills are new.
            before = 0 if measure is _SPILLS else after
        if after is None or before is None:
            self.judged.not_checked += 1
        else:
            self.check(kernel, after, before, measure.unit)

    def check(self, subject: Kernel | str, after: float, before: float, unit: str) -> None:
        self.judged.checked += 1
        worse = before - after if "occupancy" in self._name else after - before
        allowed = 0 if isinstance(self._rule, Budget) else self._rule.limit
        if worse <= (before * allowed / 100 if self._name == "size_growth" else allowed):
            return
        kernel = subject if isinstance(subject, Kernel) else None
        arch = kernel.arch if kernel else None
        waiver = waiver_for(self._gates, self._name, arch, *names_of(subject))
        label = (
            f"{brief_name(kernel.name)} ({kernel.arch}, {kernel.variant})" if kernel else subject
        )
        against = "the budget is" if isinstance(self._rule, Budget) else "the baseline has"
        figure = f"{after:,.15g} {unit}".replace(" %", "%")
        outcome: Outcome = "failed" if self._rule.action == "fail" else "warned"
        self.judged.findings.append(
            Finding(
                gate=self._name,
                outcome="waived" if waiver else outcome,
                kernel=kernel.name if kernel else None,
                number=kernel.number if kernel else None,
                arch=arch,
                artifact=kernel.artifact if kernel else str(subject),
                before=before,
                after=after,
                message=f"{label} has {figure}, and {against} {before:,.15g}.",
                reason=waiver.reason if waiver else None,
            )
        )


def _earlier_kernels(head: Side, base: Side) -> dict[int, Kernel | None]:
    """By the head's numbers; None for a new kernel, and absent where nothing compares."""
    earlier: dict[int, Kernel | None] = {}
    for old, new in pair_variants(base.variants, head.variants):
        before = [kernel for kernel in base.kernels if kernel.variant == old]
        archs = {kernel.arch for kernel in before}
        after = [k for k in head.kernels if k.variant == new and k.arch in archs]
        earlier |= {now.number: was for was, now in pair_kernels(before, after) if now}
    return earlier


def _earlier_sizes(head: Side, base: Side) -> Iterator[tuple[str, int]]:
    olds = {new: old for old, new in pair_variants(base.variants, head.variants)}
    sizes = {without_version(path): size for path, size in base.sizes.items()}
    for path in head.sizes:
        variant, _, rest = without_version(path).partition("/")
        if variant in olds and (before := sizes.get(f"{olds[variant]}/{rest}")) is not None:
            yield path, before


def waiver_for(
    gates: Gates, gate: GateName, arch: str | None, name: str, *aliases: str
) -> Waiver | None:
    for each in gates.waive:
        is_for_it = (gate in each.gates or not each.gates) and (
            arch in each.archs or not each.archs
        )
        if is_for_it and is_named(each.kernels, name, *aliases):
            return each
    return None


def names_of(subject: Kernel | str) -> tuple[str, ...]:
    """All that a waiver may call a kernel or an artifact."""
    if isinstance(subject, str):
        return subject, subject.partition("/")[2], posixpath.basename(subject)
    return subject.name, subject.symbol, subject.source, posixpath.basename(subject.source)
