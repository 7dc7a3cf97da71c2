"""What one cubin or one PTX text holds."""

from dataclasses import dataclass, field

from cukiln.core.toolchains.arch import Arch

Version = tuple[int, ...]


@dataclass(frozen=True)
class Kernel:
    """A `__global__` function. PTX has no figures, since ptxas decides them."""

    symbol: str
    code: bytes = field(repr=False)
    """Machine code, or the entry's PTX."""
    constants: bytes = field(default=b"", repr=False)
    """Literals that ptxas moved out of the code, into a bank of the kernel's own."""
    registers: int | None = None
    stack_bytes: int | None = None
    shared_bytes: int | None = None
    """Static, without what the system reserves."""
    constant_bytes: int | None = None
    """Its own banks: parameters and literals."""
    barriers: int = 0
    launch_bound: int | None = None
    """Threads in a block, from __launch_bounds__."""
    callees: tuple[str, ...] = ()
    """Functions that were not inlined, and whose code lies within the kernel's."""


@dataclass(frozen=True)
class Module:
    arch: Arch
    kernels: tuple[Kernel, ...]
    has_functions: bool
    """False for the empty module that nvcc adds when it links."""
    toolkit: Version | None = None
    """The CUDA release that made it."""
    isa: Version | None = None
    """PTX's `.version`."""
    relocatable: bool = False
    """It has yet to be device-linked."""
    symbols: tuple[str, ...] = ()
    """The kernels' symbols. Set only by `Image.outline`, which leaves `kernels` empty."""
