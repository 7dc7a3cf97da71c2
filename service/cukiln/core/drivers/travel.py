"""Which of a build's nvcc calls become steps of their own, and with which environment."""

import posixpath
import re
from collections.abc import Collection, Mapping

from cukiln.core import sandbox
from cukiln.core.compilers.nvcc import ADDED_FLAGS, NvccCall
from cukiln.core.compilers.nvcc_caching import why_plain
from cukiln.core.compilers.nvcc_options import OPTIONS, Handling
from cukiln.core.drivers.reach import ANY_VARIABLE

_PROBE = re.compile(r"CMakeCUDACompilerId|/CMakeFiles/(CMakeScratch|CMakeTmp)\b|/meson-private\b")
_SCRATCH = re.compile(r"(^|[=,]|^-[A-Za-z])/(tmp|out|dev|proc)(/|$)")
_READ_BY_COMPILERS = re.compile(
    r"NVCC_\w+|(CUDAFE|PTXAS|NVVM|OPENCC)_FLAGS|(SYSTEM_)?INCLUDES|LIBRARIES|"
    r"(C|C_INCLUDE_|CPLUS_INCLUDE_|LIBRARY_|LD_LIBRARY_|LD_RUN_|COMPILER_|)PATH|GCC_EXEC_PREFIX|"
    r"SOURCE_DATE_EPOCH"
)
_VARIES_BY_RUN = re.compile(r"MAKE\w+|MFLAGS|MAX_JOBS|CMAKE_BUILD_PARALLEL_LEVEL|SHLVL|_|OLDPWD")
# The loader, the C library and bash read these without a call that the tracer could see.
_READ_UNSEEN = re.compile(
    r"LD_(LIBRARY_PATH|BIND_NOW|DEBUG)|LANG|LANGUAGE|LC_[A-Z]+|LOCPATH|NLSPATH|GCONV_PATH|TZ|TZDIR|"
    r"GLIBC_TUNABLES|POSIXLY_CORRECT|BASH_ENV|BASH_FUNC_.+|SHELLOPTS|BASHOPTS"
)
# gcc looks in MAKEFLAGS for make's job server, which no other worker can reach.
# nvcc's preload overrules TMPDIR.
_NEVER_GIVEN = (*ADDED_FLAGS, "MAKEFLAGS", "TMPDIR")


def can_travel(call: NvccCall, environment: Mapping[str, str]) -> bool:
    """Whether to try it on another worker. What it does there decides whether that run counts."""
    named = (*call.inputs, *call.options.get("o", ()))
    return (
        _is_a_compile(call)
        and "-" not in named
        and not any(_SCRATCH.match(posixpath.normpath(call.absolute(path))) for path in named)
        # What the loader does for these leaves no trace.
        and environment.keys().isdisjoint(("LD_PRELOAD", "LD_AUDIT"))
    )


def seems_to_travel(call: NvccCall) -> bool:
    """The guess of the sandbox's version 1, which nothing checks afterwards."""
    return _is_a_compile(call) and not any(w == "-" or _SCRATCH.search(w) for w in call.words)


def _is_a_compile(call: NvccCall) -> bool:
    handlings = {OPTIONS[name].handling for name in call.options if name in OPTIONS}
    return (
        call.compiles
        and Handling.IN_PLACE not in handlings
        and f"{call.folder}/".startswith(f"{sandbox.SOURCES}/")
        and not any(_PROBE.search(word) for word in (call.folder, *call.inputs))
    )


def environment_that_matters(call: NvccCall, environment: Mapping[str, str]) -> dict[str, str]:
    """The variables that compilers are known to read. Others would cause needless cache misses.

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
        and (is_read_by_compilers(name) or (is_own and not varies_by_run(name)))
    }


def is_read_by_compilers(variable: str) -> bool:
    return bool(_READ_BY_COMPILERS.fullmatch(variable))


def varies_by_run(variable: str) -> bool:
    return bool(_VARIES_BY_RUN.fullmatch(variable))


def may_read_any_variable(call: NvccCall) -> bool:
    """Whether its arguments make a tool run other code, such as a wrapper or a plugin."""
    return why_plain(call) is not None or any("-wrapper" in word for word in call.words)


def variables_given(environment: Mapping[str, str], asked_for: Collection[str]) -> dict[str, str]:
    """The variables for a checked call: those that compiles have read, or may read untraced."""

    def is_given(name: str) -> bool:
        is_asked_for = name in asked_for or ANY_VARIABLE in asked_for
        return name not in _NEVER_GIVEN and bool(is_asked_for or _READ_UNSEEN.fullmatch(name))

    return {
        name: value
        for name, value in sorted(environment.items())
        if value != sandbox.ENVIRONMENT.get(name) and is_given(name)
    }
