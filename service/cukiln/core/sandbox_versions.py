"""The versions of the sandbox, and all that differs between them.

A stored build is rebuilt in its own version for good, faults included, as only that gives its bytes
again. So a released row never changes: a mend that can change a byte needs a new one.
"""

from typing import Annotated, NamedTuple

from pydantic import AfterValidator, StrictInt


class Traits(NamedTuple):
    checks_calls: bool = False
    """A call of the shim is judged by what it looked at, and not by its words."""
    remakes_shipped_files: bool = False
    """A file that the project's rules would make is made, though a copy came with the sources."""
    parts_twin_headers: bool = False
    """Equal headers get different mtimes where `#pragma once` must not take them for one."""
    steadies_nvcc: bool = False
    """nvcc's preload also parts the module ids of relocatable objects, and hides files' times."""
    seeds_gcc: bool = False
    """gcc gets a fixed random seed under LTO and coverage."""
    links_portably: bool = False
    """A conda toolchain's links need no newer runtime than glibc 2.28 systems have."""
    passes_flag_variables: bool = False
    """A flag's `env` reaches the compiles and links of [kernels] and of test programs."""
    watches_drivers: bool = False
    """A library in each of a driver's programs shows host compiles, and questions for sizes."""
    states_cuda_version: bool = False
    """A driver finds a conda toolkit's version in /usr/local/cuda/version.txt."""


VERSIONS = {
    1: Traits(),
    2: Traits(
        checks_calls=True,
        remakes_shipped_files=True,
        parts_twin_headers=True,
        steadies_nvcc=True,
        seeds_gcc=True,
        links_portably=True,
        passes_flag_variables=True,
        watches_drivers=True,
        states_cuda_version=True,
    ),
}
FIRST = min(VERSIONS)
"""What was stored with no version has this one."""
NEWEST = max(VERSIONS)


def _known(version: int) -> int:
    if version not in VERSIONS:
        raise ValueError(
            f"this cukiln has the sandbox versions {FIRST} to {NEWEST}, and not {version}; "
            "a higher one needs a newer cukiln"
        )
    return version


SandboxVersion = Annotated[StrictInt, AfterValidator(_known)]
