"""Warns of a build that asked git about its sources in vain, and carried on."""

from cukiln.core.diagnosis.missing import NO_HISTORY
from cukiln.core.problems import Problem


def missing_history_warnings(log: bytes) -> tuple[Problem, ...]:
    """A failed `$(shell git describe)` stops nothing, and leaves the version empty."""
    if f"fatal: {NO_HISTORY}".encode() not in log:
        return ()
    message = (
        "The build ran git, but its sources have no git history. A version or a commit id that "
        "it takes from git may be empty or a default."
    )
    remedy = (
        "If the outputs need it, build the project's git URL with describe = true in [git] of "
        "cukiln.toml, or give the project its version with --set."
    )
    return (Problem("warning", "no-history", message, remedy),)
