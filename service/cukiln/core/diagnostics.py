"""Turns failed steps into problems: each compiler error once, with everywhere that it showed."""

import re
from collections.abc import Iterable, Sequence

from cukiln.core.action import Result
from cukiln.core.missing_packages import missing_package
from cukiln.core.plan.steps import Step
from cukiln.core.problems import Problem
from cukiln.core.wording import some

MAX_LINES = 40
MAX_LINE_LENGTH = 1000
_MOST_NAMED = 8
_NOISE = re.compile(r"ptxas info|\s+\d+ bytes stack frame|\d+ errors? detected in the compilation")
_ERROR = re.compile(r"\b(error|fatal)\b|undefined reference|Traceback", re.IGNORECASE)


def excerpt(log: str) -> str:
    """The log from its first error, or else its end, with paths relative to the sources."""
    log = re.sub(r"(?<![\w./-])/src/(\./)?", "", log)
    lines = [
        line[:MAX_LINE_LENGTH]
        for line in log.splitlines()
        if line.strip() and not _NOISE.match(line)
    ]
    first = next((index for index, line in enumerate(lines) if _ERROR.search(line)), None)
    if first is None:
        return "\n".join(lines[-MAX_LINES:])
    shown = lines[first : first + MAX_LINES]
    hidden = len(lines) - first - len(shown)
    return "\n".join([*shown, f"… and {hidden:,} more lines in the log"] if hidden else shown)


def describe_failures(failures: Iterable[tuple[Step, Result, str]]) -> list[Problem]:
    """Takes each failed step with its result and its log."""
    groups: dict[tuple[str, str, str], list[Step]] = {}
    for step, result, log in failures:
        if result.problem:
            cause = (result.problem.code, result.problem.message, result.problem.remedy)
        else:
            text = excerpt(log) or f"The command ended with status {result.exit_status}."
            cause = (f"{step.action.kind}-failed", f"\n{text}", _remedy(log))
        groups.setdefault(cause, []).append(step)
    return [
        Problem("error", code, _with_place(steps, message), remedy, steps[0].name)
        for (code, message, remedy), steps in groups.items()
    ]


def _remedy(log: str) -> str:
    if "null character" in log and "unrecognized token" in log:
        return "A source seems to be saved as UTF-16, which nvcc cannot read: save it as UTF-8."
    return missing_package(log)


def _with_place(steps: Sequence[Step], message: str) -> str:
    subjects = _some(step.source or step.name.removeprefix(f"{step.variant}/") for step in steps)
    archs = _some(arch for step in steps for arch in step.archs)
    variants = _some(step.variant for step in steps)
    place = f"{subjects} failed"
    place += f" for {archs}" if archs else ""
    place += f" in variant {variants}" if variants else ""
    return f"{place}:{message}" if message.startswith("\n") else f"{place}: {message}"


def _some(names: Iterable[str]) -> str:
    return some(sorted(set(filter(None, names))), _MOST_NAMED)
