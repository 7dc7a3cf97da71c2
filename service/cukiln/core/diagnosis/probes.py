"""Finds which failed compiles stopped a build.

The others are probes: a Makefile may try `nvcc -arch=sm_90` to see whether it works, and go on.
"""

import posixpath
import re
from collections.abc import Mapping, Sequence

from cukiln.core.diagnosis.excerpts import COMPILER_ERROR, CONFIGURE_ERROR

TARGET_FAILED = re.compile(r"\*\*\* \[|^\s*FAILED: |^ERROR: .* failed")
_IGNORED_ERROR = re.compile(r"Error \d+ \(ignored\)$")
_NVCC_REFUSES = re.compile(r"nvcc fatal")
_ERROR = re.compile(r"\s*([\w.]*(Error|Exception)|error|ERROR): ")


def find_blamed(
    driver: Sequence[str], compiles: Mapping[str, Sequence[str]]
) -> tuple[set[str], list[str]]:
    """Takes the driver's log, and the log of each failed compile by the file that it was to make.

    Returns the compiles that are to blame, and the driver's log without what any of them printed.
    """
    printed = {line.strip() for log in compiles.values() for line in log}
    own = _without_ignored_errors([line for line in driver if line.strip() not in printed])
    if any(map(CONFIGURE_ERROR.search, own)):
        return set(), own
    failure_lines = " ".join(filter(TARGET_FAILED.search, own))
    named = set(map(posixpath.basename, re.split(r"[\s\[\]]+", failure_lines)))
    has_own_error = any(map(COMPILER_ERROR.search, own))
    final_messages = set() if has_own_error else _final_messages(driver, printed)
    blamed = {
        label
        for label, log in compiles.items()
        if posixpath.basename(label) in named
        or next(filter(COMPILER_ERROR.search, log), "".join(log[-1:])).strip() in final_messages
    }
    return blamed, own


def _without_ignored_errors(lines: list[str]) -> list[str]:
    first_failure = next(
        (n for n, line in enumerate(lines) if TARGET_FAILED.search(line)), len(lines)
    )
    ignored = [n for n, line in enumerate(lines[:first_failure]) if _IGNORED_ERROR.search(line)]
    lines = lines[ignored[-1] + 1 :] if ignored else lines
    # A probe that ran in place is known only by nvcc's refusal, after which the build went on.
    kept, has_gone_on = [], False
    for line in reversed(lines):
        if TARGET_FAILED.search(line) or CONFIGURE_ERROR.search(line):
            has_gone_on = False
        elif not _NVCC_REFUSES.match(line):
            has_gone_on |= _is_another_error(line)
        elif has_gone_on:
            continue
        kept.append(line)
    return kept[::-1]


def _is_another_error(line: str) -> bool:
    """A script that stops because nvcc failed says so, and that is no error of its own."""
    return "nvcc" not in line and bool(COMPILER_ERROR.search(line) or _ERROR.match(line))


def _final_messages(driver: Sequence[str], printed: set[str]) -> set[str]:
    """The compiles' lines in the driver's log after which nothing shows that the build went on."""
    is_last: dict[str, bool] = {}
    has_gone_on = False
    for line in reversed(driver):
        if line.strip() in printed:
            is_last.setdefault(line.strip(), not has_gone_on)
        elif _IGNORED_ERROR.search(line) or _is_another_error(line):
            has_gone_on = True
        elif TARGET_FAILED.search(line) or _ERROR.match(line):
            has_gone_on = False
    return {line for line, last in is_last.items() if last}
