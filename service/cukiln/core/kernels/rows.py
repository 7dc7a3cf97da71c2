"""One row of a kernel report, and a report as CSV."""

import csv
import io
from collections.abc import Iterable

from pydantic import BaseModel, Field

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


class Kernel(BaseModel):
    """One kernel for one arch and variant. For PTX, ptxas has yet to decide the figures."""

    number: int = Field(description="Its place in the build's report; names it in URLs.")
    name: str = Field(description="Its demangled name.")
    arch: str = Field(description="Such as `sm_80` for machine code, or `compute_80` for PTX.")
    variant: str = Field(description="The variant that it was built in.")
    source: str = Field(description="The file that was compiled, or else the artifact.")
    registers: int | None = Field(description="Registers for each thread; null for PTX.")
    spill_stores: int | None = Field(
        description="Bytes of spill stores. Null until ptxas has run with -v."
    )
    spill_loads: int | None = Field(
        description="Bytes of spill loads. Null until ptxas has run with -v."
    )
    callee_spill_stores: int = Field(
        description="Bytes of spill stores in functions that it calls and that were not inlined."
    )
    stack_bytes: int | None = Field(
        description="Its stack for each thread, with its callees' frames."
    )
    shared_bytes: int | None = Field(description="Its static shared memory for each block.")
    constant_bytes: int | None = Field(
        description="Its own constant banks: parameters and literals."
    )
    code_bytes: int = Field(description="The size of its machine code, or of its normalised PTX.")
    barriers: int = Field(description="How many barriers it uses.")
    block_size: int = Field(description="The threads in a block that the occupancy assumes.")
    occupancy: float | None = Field(description="Its theoretical occupancy, in percent.")
    limited_by: list[str] = Field(
        description="What limits the occupancy: warps, blocks, registers, shared memory or "
        "barriers."
    )
    notes: list[str] = Field(description="ptxas's warnings and performance notes.")
    symbol: str = Field(description="Its name as it is in the binary.")
    artifact: str = Field(description="The smallest artifact that holds it.")
    code_digest: str = Field(
        description="A hash of its code and literals, which changes when they do."
    )

    @property
    def is_ptx(self) -> bool:
        return self.arch.startswith("compute_")

    @property
    def spills(self) -> int | None:
        """Bytes of spill stores, its callees' included."""
        return None if self.spill_stores is None else self.spill_stores + self.callee_spill_stores


def as_csv(kernels: Iterable[Kernel]) -> str:
    """With a byte order mark, by which spreadsheets know UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(Kernel.model_fields)
    writer.writerows([_cell(value) for _, value in kernel] for kernel in kernels)
    return "\ufeff" + text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, list):
        value = "; ".join(value)
    if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value
