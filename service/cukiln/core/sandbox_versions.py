"""The versions of the sandbox, and all that differs between them.

A stored build is always rebuilt in its original version, bugs included, because only that gives the
same bytes. So a released row never changes: a fix that can change a byte needs a new row.
"""

from typing import Annotated, NamedTuple

from pydantic import AfterValidator, StrictInt


class Traits(NamedTuple):
    checks_calls: bool = False
    """Whether an nvcc call may run on another worker depends on what it read, not on its argv."""
    remakes_shipped_files: bool = False
    """A file that the project's rules would make is made, though a copy came with the sources."""
    parts_twin_headers: bool = False
    """Equal headers get different mtimes where `#pragma once` must not take them for one."""
    steadies_nvcc: bool = False
    """nvcc's preload gives relocatable objects distinct module ids, hides file mtimes, and keeps
    cicc's output from depending on how fast it runs."""
    seeds_gcc: bool = False
    """gcc gets a fixed random seed under LTO and coverage."""
    links_portably: bool = False
    """A conda toolchain's links need no newer runtime than glibc 2.28 systems have."""
    passes_flag_variables: bool = False
    """A flag's `env` reaches the compiles and links of [kernels] and of test programs."""
    watches_drivers: bool = False
    """A preload in each of a driver's programs reports host compiles and reads of file sizes."""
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
