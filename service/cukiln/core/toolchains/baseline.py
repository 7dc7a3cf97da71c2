"""The oldest system on which a conda toolchain's outputs run: that of manylinux_2_28."""

import re

_NEWEST = {"GLIBC": (2, 28), "GLIBCXX": (3, 4, 24), "CXXABI": (1, 3, 11), "GCC": (7, 0, 0)}
_VERSION = re.compile(r"([A-Z]+)_(\d{1,4}(?:\.\d{1,4})*)")

RUNTIMES = {"libstdc++.so.6": ("GLIBCXX", "CXXABI"), "libgcc_s.so.1": ("GCC",)}
"""gcc's libraries, which every system has, and the families of their symbol versions."""
GLIBC = frozenset(
    {
        *("ld-linux-x86-64.so.2", "libc.so.6", "libm.so.6", "libmvec.so.1", "libdl.so.2"),
        *("libpthread.so.0", "librt.so.1", "libutil.so.1", "libresolv.so.2", "libanl.so.1"),
    }
)
DRIVER = frozenset({"libcuda.so.1", "libnvidia-ml.so.1"})
"""They come with a GPU's driver and must match it, so they are never published."""


def is_too_new(version: str) -> bool:
    """Whether that system lacks a symbol version, such as GLIBCXX_3.4.32."""
    found = _VERSION.fullmatch(version)
    if found is None or found[1] not in _NEWEST:
        return False
    return numbers_of(version) > _NEWEST[found[1]]


def numbers_of(version: str) -> tuple[int, ...]:
    found = _VERSION.fullmatch(version)
    return tuple(map(int, found[2].split("."))) if found else ()
