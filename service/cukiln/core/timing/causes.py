"""What changed in a kernel that may explain a change in its time. The likeliest comes first."""

from collections.abc import Iterator

from cukiln.core.kernels.rows import Kernel
from cukiln.core.kernels.spelling import brief_name
from cukiln.core.timing.results import SideTime
from cukiln.core.toolchains.arch import INSTRUCTION_BYTES


def likely_causes(
    before: SideTime, after: SideTime, old: Kernel | None, new: Kernel | None
) -> Iterator[str]:
    """`old` and `new` are from the kernel reports, with the occupancy of these launches."""
    if old and new:
        if old.spills is None or new.spills is None:
            yield from _moved("stack bytes", old.stack_bytes, new.stack_bytes)
        yield from _moved("spill bytes", old.spills, new.spills)
        yield from _moved("occupancy", old.occupancy, new.occupancy, "%")
    if before.shape != after.shape:
        yield f"launch {before.shape} → {after.shape}"
    if before.name != after.name:
        yield f"it was {brief_name(before.name)}"
    if old and new and not (old.is_ptx or new.is_ptx):
        was, now = (each.code_bytes // INSTRUCTION_BYTES for each in (old, new))
        yield from _moved("instructions", was, now)
    yield from _moved("registers", before.registers, after.registers)
    if old and new and old.code_digest == new.code_digest:
        yield "its code is unchanged"
    elif old and new and old.code_bytes == new.code_bytes:
        yield "its code differs, at the same size"


def _moved(what: str, before: float | None, after: float | None, unit: str = "") -> Iterator[str]:
    if before is not None and after is not None and before != after:
        yield f"{what} {before:,.0f}{unit} → {after:,.0f}{unit}"
