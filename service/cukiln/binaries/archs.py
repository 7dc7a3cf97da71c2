"""Which archs a file holds code for."""

from cukiln.binaries.bounds import DamagedError
from cukiln.binaries.file_bytes import Content
from cukiln.binaries.images import Unit, units_in


def archs_and_whether_empty(content: Content) -> tuple[set[str], bool]:
    """The archs, and whether their code has no function, as in a host program that nvcc linked.

    A damaged file has none. LTO code counts as machine code, which is what linking makes of it.
    """
    with_code, every = set[str](), set[str]()
    try:
        # A unit is unpacked only if it could add an arch, and a library's largest never are.
        for unit in sorted(units_in(content), key=_packed_bytes):
            archs = {str(image.arch.real if image.kind == "lto" else image.arch) for image in unit}
            every |= archs
            if not archs <= with_code and any(image.outline.has_functions for image in unit):
                with_code |= archs
    except DamagedError:
        return set(), True
    return with_code or every, not with_code


def _packed_bytes(unit: Unit) -> int:
    return sum(len(image.entry.stored) for image in unit)
