"""Tells the failed compiles that stopped a build from the probes that it meant to fail."""

import posixpath
import re
from collections.abc import Mapping, Sequence

from cukiln.core.diagnosis.excerpts import COMPILER_ERROR, CONFIGURE_ERROR

GAVE_UP = re.compile(r"\*\*\* \[|^\s*FAILED: |^ERROR: .* failed")
_WENT_ON = re.compile(r"Error \d+ \(ignored\)$")


def sort_out(
    driver: Sequence[str], compiles: Mapping[str, Sequence[str]]
) -> tuple[list[str], list[str]]:
    """Takes the driver's log, and the log of each failed compile by the file that it was to make.

    Returns the compiles that are to blame, and the driver's log without what any of them printed.
    """
    printed = {line.strip() for log in compiles.values() for line in log}
    own = _after_ignored_errors([line for line in driver if line.strip() not in printed])
    if any(map(CONFIGURE_ERROR.search, own)):
        return [], own
    verdicts = " ".join(filter(GAVE_UP.search, own))
    named = set(map(posixpath.basename, re.split(r"[\s\[\]]+", verdicts)))
    has_own_error = any(map(COMPILER_ERROR.search, own))
    blamed = [
        label
        for label, log in compiles.items()
        if posixpath.basename(label) in named
        or (not has_own_error and _was_last_heard(log, driver, printed))
    ]
    return blamed, own


def _after_ignored_errors(lines: list[str]) -> list[str]:
    ignored = [n for n, line in enumerate(lines) if _WENT_ON.search(line)]
    return lines[ignored[-1] + 1 :] if ignored else lines


def _was_last_heard(log: Sequence[str], driver: Sequence[str], printed: set[str]) -> bool:
    """Whether its error is in the driver's log, and the build's next verdict was not to go on."""
    error = next(filter(COMPILER_ERROR.search, log), "".join(log[-1:])).strip()
    places = [n for n, line in enumerate(driver) if line.strip() == error]
    if not places:
        return False
    for line in driver[places[-1] :]:
        if line.strip() not in printed and (GAVE_UP.search(line) or _WENT_ON.search(line)):
            return not _WENT_ON.search(line)
    return True
