"""Pairs the variants, kernels and artifacts of two builds, and says what changed."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, Literal

from pydantic import BaseModel, Field

from cukiln.core.kernels.rows import Kernel
from cukiln.core.kernels.spelling import identity
from cukiln.core.request import Request

FIGURES = (
    "registers",
    "spill_stores",
    "spill_loads",
    "stack_bytes",
    "shared_bytes",
    "constant_bytes",
    "code_bytes",
    "occupancy",
)
Pair = tuple[Kernel | None, Kernel | None]
Change = Literal["added", "removed", "changed"]


class KernelChange(BaseModel):
    change: Change = Field(description="Whether the kernel came, went or is in both.")
    before: Kernel | None = Field(description="Null for a kernel that was added.")
    after: Kernel | None = Field(description="Null for a kernel that was removed.")
    deltas: dict[str, float] = Field(
        description="After less before, for each figure that is known on both sides and moved."
    )

    @property
    def spills_unknown(self) -> bool:
        """PTX has no spills, and the same code has the same ones, whatever they are."""
        sides = [kernel for kernel in (self.before, self.after) if kernel and not kernel.is_ptx]
        if len(sides) == 2 and sides[0].code_digest == sides[1].code_digest:
            return False
        return any(kernel.spills is None for kernel in sides)


class RequestChange(BaseModel):
    what: str = Field(description="Such as toolchain, flags.STORE_P or recipe.kernels.k.nvcc.")
    before: Any = Field(description="Its value in the first build, or null where it is unset.")
    after: Any = Field(description="Its value in the second build, or null where it is unset.")


def pair_variants(before: Collection[str], after: Collection[str]) -> list[tuple[str, str]]:
    """By name; where one side has a single variant that the other lacks, it pairs with each."""
    if common := [name for name in after if name in before]:
        return [(name, name) for name in common]
    return [(old, new) for old in before for new in after if 1 in (len(before), len(after))]


def pair_kernels(before: Sequence[Kernel], after: Sequence[Kernel]) -> list[Pair]:
    """Pairs two variants' kernels by arch and demangled name; source and artifact break ties."""
    keys: tuple[Callable[[Kernel], object], ...] = (
        lambda kernel: (kernel.source, kernel.artifact.partition("/")[2]),
        lambda kernel: kernel.source,
        lambda kernel: None,
    )
    pairs: list[Pair] = []
    for key in keys:
        waiting = defaultdict[object, list[Kernel]](list)
        for kernel in reversed(before):
            waiting[kernel.arch, identity(kernel.name), key(kernel)].append(kernel)
        unpaired = []
        for kernel in after:
            if match := waiting.get((kernel.arch, identity(kernel.name), key(kernel))):
                pairs.append((match.pop(), kernel))
            else:
                unpaired.append(kernel)
        before, after = [k for left in waiting.values() for k in left], unpaired
    return [*pairs, *((kernel, None) for kernel in before), *((None, kernel) for kernel in after)]


def kernel_change(before: Kernel | None, after: Kernel | None) -> KernelChange | None:
    if before is None or after is None:
        change: Change = "added" if before is None else "removed"
        return KernelChange(change=change, before=before, after=after, deltas={})
    figures = {name: (getattr(before, name), getattr(after, name)) for name in FIGURES}
    deltas = {
        name: round(new - old, 2)
        for name, (old, new) in figures.items()
        if old is not None and new is not None and new != old
    }
    if not deltas and before.code_digest == after.code_digest:
        return None
    return KernelChange(change="changed", before=before, after=after, deltas=deltas)


def request_changes(
    before: Request, after: Request, variants: Sequence[tuple[str, str]]
) -> list[RequestChange]:
    changes = list(_changes("", _facts(before), _facts(after)))
    for old, new in variants:
        for change in _changes("flags.", before.variants[old], after.variants[new]):
            if change not in changes:
                changes.append(change)
    return changes


def _facts(request: Request) -> dict[str, object]:
    return {
        "source": request.source,
        "toolchain": f"{request.toolchain_name} ({request.toolchain[:12]})",
        "sandbox": request.sandbox,
        "archs": list(request.archs),
        "only": list(request.only),
        "recipe": request.recipe.model_dump(mode="json", exclude_defaults=True),
    }


def _changes(
    prefix: str, before: Mapping[str, object], after: Mapping[str, object]
) -> Iterator[RequestChange]:
    for name in {**before, **after}:
        old, new = before.get(name), after.get(name)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from _changes(f"{prefix}{name}.", old, new)
        elif old != new:
            yield RequestChange(what=prefix + name, before=old, after=new)
