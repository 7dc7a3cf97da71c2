"""Names the cause of an existing build's failure, from its log."""

import re

from cukiln.core.diagnostics import excerpt
from cukiln.core.problems import Problem

_PACKAGES = {
    r"cublas\w*\.h": "libcublas-dev",
    r"cudnn\w*\.h": "libcudnn-dev",
    r"cufft\w*\.h": "libcufft-dev",
    r"curand\w*\.h": "libcurand-dev",
    r"cusolver\w*\.h": "libcusolver-dev",
    r"cusparse(_v2)?\.h": "libcusparse-dev",
    r"cufile\.h": "libcufile-dev",
    r"npp\w*\.h": "libnpp-dev",
    r"nvjpeg\.h": "libnvjpeg-dev",
    r"nvJitLink\.h": "libnvjitlink-dev",
    r"nvrtc\.h": "cuda-nvrtc-dev",
    r"nvml\.h": "cuda-nvml-dev",
    r"nvToolsExt\w*\.h|nvtx3/\S+": "cuda-nvtx-dev",
    r"cupti\w*\.h": "cuda-cupti-dev",
    r"cuda_?[pP]rofiler\w*\.h": "cuda-profiler-api",
    r"nccl\.h": "nccl",
    r"cutensor\.h": "cutensor",
    r"(cutlass|cute)/\S+": "cutlass",
    r"gtest/\S+": "gtest",
}
_MISSING_HEADER = re.compile(r"fatal error: (\S+): No such file")
_MISSING_LIBRARY = re.compile(r"cannot find -l(\w+)|\bCUDA::(\w+)\s+but the target was not found")
_MISSING_TARGET = re.compile(
    r"No rule to make target [`']([^']+)'\.|ninja: error: unknown target '([^']+)'|"
    r"(?:Skipping '([^']+)': )no such (?:target|package)"
)
_NETWORK = re.compile(
    r"(could ?n[o']t resolve (host|proxy)|(temporary )?failure in name resolution|"
    r"name or service not known|network is unreachable|unable to resolve host|unknown ?host|"
    r"NewConnectionError|NameResolutionError)",
    re.IGNORECASE,
)
_URL = re.compile(r"\b(?:https?|git|ssh|ftp)://[^\s'\"<>\],]+")
_MISSING_PROGRAM = re.compile(
    r"^(?:\S+: )(?:line \d+: )?([\w./+-]+): (?:command not found|No such file or directory)$", re.M
)
_LAST_LINES = 8


def missing_package(log: str) -> str:
    """The remedy for a header or library of a known CUDA package, or else nothing."""
    names = _MISSING_HEADER.findall(log)
    names += [f"{first or second}.h" for first, second in _MISSING_LIBRARY.findall(log)]
    for name in names:
        for pattern, package in _PACKAGES.items():
            if re.fullmatch(pattern, name):
                return f'It comes with {package}: add "{package}" to `packages` in cukiln.toml.'
    return ""


def diagnose(log: str, status: int, *, a_compile_failed: bool) -> Problem:
    """A failed compile is reported by its own step, so then only the log's end is repeated."""
    end = "\n".join(line[:300] for line in log.strip().splitlines()[-_LAST_LINES:])
    said = f"The build ended with status {status}:\n{end if a_compile_failed else excerpt(log)}"
    if found := _MISSING_TARGET.search(log):
        target = next(filter(None, found.groups()))
        cause = f"The project has no target {target}."
        return Problem("error", "no-such-target", cause, "Correct `targets` in the recipe.")
    if _NETWORK.search(log) and not a_compile_failed:
        url = next(iter(_URL.findall(log)), "").rstrip(".:/")
        return Problem(
            "error",
            "needs-network",
            f"The build reached for the network{f' ({url})' if url else ''}, which a sandbox does "
            f"not have. {said}",
            "List the file in the recipe's downloads, with its URL and SHA-256, or take the "
            "dependency from `packages`.",
        )
    if remedy := missing_package(log):
        return Problem("error", "missing-package", said, remedy)
    if not a_compile_failed and (found := _MISSING_PROGRAM.search(log)):
        remedy = (
            f"If {found[1]} is a program, add its package to `packages`, or map the name to one "
            "of the toolchain's in [paths]."
        )
    return Problem("error", "driver-failed", said, remedy)
