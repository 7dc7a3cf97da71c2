"""Decides whether a test run passed. Any doubt is a failure."""

from collections.abc import Sequence

from cukiln.core.problems import Problem
from cukiln.core.test_reports.cases import Case
from cukiln.core.text import without_colour

_CASES_NAMED = 5
_LINES_SHOWN = 15
_LONGEST_LINE = 300
_SIGNALS = {4: "SIGILL", 6: "SIGABRT", 7: "SIGBUS", 8: "SIGFPE", 9: "SIGKILL", 11: "SIGSEGV"}
_NOT_FOUND = 127


def judge(
    name: str,
    status: int,
    reported: Sequence[Case] | None,
    fault: Problem | None,
    log: str,
    seconds: float = 0,
) -> tuple[list[Case], Problem | None]:
    """`reported` is None where no report is declared. `fault` is a limit's or a report's.

    There is a problem exactly when a case has failed.
    """
    cases = list(reported or ())
    failed = [case for case in cases if case.outcome == "failed"]
    lines = without_colour(log).strip().splitlines()
    end = "\n".join(line[:_LONGEST_LINE] for line in lines[-_LINES_SHOWN:])
    if fault is None and status and not failed:
        fault = Problem("error", "test-failed", ending(status), _remedy(status, end))
    if fault is None and reported is not None and not failed:
        fault = _nothing_ran(cases)
    if fault:
        whole = Case(
            name=name, outcome="failed", seconds=seconds, message=fault.message, detail=end
        )
        message = f"{fault.message}\n{end}".strip()
        return [*cases, whole], Problem("error", fault.code, message, fault.remedy)
    if failed:
        return cases, Problem("error", "test-failed", _list(failed, len(cases)))
    return cases or [Case(name=name, outcome="passed", seconds=seconds)], None


def ending(status: int) -> str:
    if signal := _SIGNALS.get(status - 128):
        return f"It crashed with {signal}."
    return f"It ended with status {status}."


def _remedy(status: int, log: str) -> str:
    if status != _NOT_FOUND:
        return ""
    if "compute-sanitizer" in log:
        return 'Add "cuda-sanitizer-api" to the recipe\'s `packages`.'
    return (
        "Correct the command. If it is one of the project's programs, have the build make it, as "
        "with `targets`. Otherwise add its package to the recipe's `packages`."
    )


def _nothing_ran(cases: Sequence[Case]) -> Problem | None:
    if any(case.outcome == "passed" for case in cases):
        return None
    cause = (
        "Every case in its report was skipped." if cases else "Its report contains no test case."
    )
    return Problem(
        "error",
        "no-cases",
        cause,
        "Check the test's filter: at least one case must run for it to pass.",
    )


def _list(failed: Sequence[Case], total: int) -> str:
    lines = [f"{len(failed):,} of {total:,} cases failed."]
    for case in failed[:_CASES_NAMED]:
        said = " ".join(without_colour(case.message or case.detail).split())[:_LONGEST_LINE]
        lines.append(f"{case.suite}.{case.name}: {said}".lstrip(".").removesuffix(": "))
    if len(failed) > _CASES_NAMED:
        lines.append(f"… and {len(failed) - _CASES_NAMED:,} more")
    return "\n".join(lines)
