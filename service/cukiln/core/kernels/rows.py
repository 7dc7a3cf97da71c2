"""One row of a kernel report, and a report as CSV."""

import csv
import io
from collections.abc import Iterable

from pydantic import BaseModel, Field

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


class Kernel(BaseModel):
    """One kernel for one arch and variant. For PTX, ptxas has yet to decide the figures."""

    number: int = Field(description="Its place in the build's report; names it in URLs.")
    name: str = Field(description="Demangled.")
    arch: str
    variant: str
    source: str = Field(description="The file that was compiled, or else the artifact.")
    registers: int | None
    spill_stores: int | None = Field(description="Bytes. Null until ptxas has run with -v.")
    spill_loads: int | None
    callee_spill_stores: int = Field(description="In functions that were not inlined.")
    stack_bytes: int | None
    shared_bytes: int | None = Field(description="Static.")
    constant_bytes: int | None
    code_bytes: int
    barriers: int
    block_size: int = Field(description="What the occupancy assumes.")
    occupancy: float | None = Field(description="Theoretical, in percent.")
    limited_by: list[str]
    notes: list[str]
    symbol: str
    artifact: str = Field(description="The smallest artifact that holds it.")
    code_digest: str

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
