"""Which of a build's nvcc calls become steps of their own, and with which environment."""

import posixpath
import re
from collections.abc import Mapping

from cukiln.core import sandbox
from cukiln.core.compilers.nvcc import ADDED_FLAGS, NvccCall
from cukiln.core.compilers.nvcc_options import OPTIONS, Handling

_PROBE = re.compile(r"CMakeCUDACompilerId|/CMakeFiles/(CMakeScratch|CMakeTmp)\b|/meson-private\b")
_SCRATCH = re.compile(r"(^|[=,]|^-[A-Za-z])/(tmp|out|dev|proc)(/|$)")
_READ_BY_COMPILERS = re.compile(
    r"NVCC_\w+|(CUDAFE|PTXAS|NVVM|OPENCC)_FLAGS|(SYSTEM_)?INCLUDES|LIBRARIES|"
    r"(C|C_INCLUDE_|CPLUS_INCLUDE_|LIBRARY_|LD_LIBRARY_|LD_RUN_|COMPILER_|)PATH|GCC_EXEC_PREFIX|"
    r"SOURCE_DATE_EPOCH"
)
_VARIES_BY_RUN = re.compile(r"MAKE\w+|MFLAGS|MAX_JOBS|CMAKE_BUILD_PARALLEL_LEVEL|SHLVL|_|OLDPWD")


def can_travel(call: NvccCall) -> bool:
    """Whether another worker can run it: it compiles, and needs only /src of the driver's files."""
    handlings = {OPTIONS[name].handling for name in call.options if name in OPTIONS}
    return (
        call.compiles
        and Handling.IN_PLACE not in handlings
        and f"{call.folder}/".startswith(f"{sandbox.SOURCES}/")
        and not any(_PROBE.search(word) for word in (call.folder, *call.inputs))
        and not any(word == "-" or _SCRATCH.search(word) for word in call.words)
    )


def environment_that_matters(call: NvccCall, environment: Mapping[str, str]) -> dict[str, str]:
    """Only the variables that compilers read, since others would cause needless cache misses.

    A host compiler among the project's own files may read any, so it gets nearly all.
    """
    host = call.last("ccbin") or ""
    is_own = "/" in host and posixpath.normpath(call.absolute(host)).startswith(
        f"{sandbox.SOURCES}/"
    )
    return {
        name: value
        for name, value in sorted(environment.items())
        if value != sandbox.ENVIRONMENT.get(name)
        and name not in ADDED_FLAGS
        and (_READ_BY_COMPILERS.fullmatch(name) or (is_own and not _VARIES_BY_RUN.fullmatch(name)))
    }
