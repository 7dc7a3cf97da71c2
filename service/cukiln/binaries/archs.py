"""Which archs a file holds code for."""

from cukiln.binaries.bounds import DamagedError
from cukiln.binaries.images import units_with_code


def archs_in(content: bytes) -> set[str]:
    """Such as sm_90a and compute_80. Empty for a file with no CUDA code, or a damaged one.

    LTO code counts as machine code for its arch, which is what linking makes of it.
    """
    try:
        units = units_with_code(content)
    except DamagedError:
        return set()
    return {
        str(image.arch.real if image.kind == "lto" else image.arch)
        for unit in units
        for image in unit
    }
