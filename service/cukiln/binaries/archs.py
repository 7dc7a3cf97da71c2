"""Which archs a file holds code for."""

from cukiln.binaries.bounds import DamagedError
from cukiln.binaries.file_bytes import Content
from cukiln.binaries.images import units_with_code


def archs_and_whether_empty(content: Content) -> tuple[set[str], bool]:
    """The archs, and whether their code has no function, as in a host program that nvcc linked.

    A damaged file has none. LTO code counts as machine code, which is what linking makes of it.
    """
    try:
        images = [image for unit in units_with_code(content) for image in unit]
        is_empty = not any(image.outline.has_functions for image in images)
    except DamagedError:
        return set(), True
    archs = {str(image.arch.real if image.kind == "lto" else image.arch) for image in images}
    return archs, is_empty
