"""Names the cause of an existing build's failure, from its log."""

import re

from cukiln.core.diagnostics import excerpt
from cukiln.core.missing_packages import missing_module, missing_package
from cukiln.core.problems import Problem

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
_COMPILER_ERROR = re.compile(r"^.*:\d+: (fatal )?error: ", re.M)
_LAST_LINES = 8


def diagnose(log: str, status: int, *, a_compile_failed: bool) -> Problem:
    """A failed compile is reported by its own step, so then only the log's end is repeated."""
    end = "\n".join(line[:300] for line in log.strip().splitlines()[-_LAST_LINES:])
    shown = end if a_compile_failed else excerpt(_from_the_compilers_error(log))
    said = f"The build ended with status {status}:\n{shown}"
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
    if remedy := missing_package(log) or missing_module(log):
        return Problem("error", "missing-package", said, remedy)
    if not a_compile_failed and (found := _MISSING_PROGRAM.search(log)):
        remedy = (
            f"If {found[1]} is a program, add its package to `packages`, or map the name to one "
            "of the toolchain's in [paths]."
        )
    return Problem("error", "driver-failed", said, remedy)


def _from_the_compilers_error(log: str) -> str:
    """pip says "error" a screen before the compiler does, and adds tracebacks after it."""
    if "subprocess-exited-with-error" not in log or not (found := _COMPILER_ERROR.search(log)):
        return log
    return log[found.start() :].partition("Traceback (most recent call last)")[0]
