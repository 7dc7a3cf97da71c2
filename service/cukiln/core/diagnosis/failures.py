"""Turns a build's failed steps into problems: one for each cause, listing the steps it hit."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from cukiln.core.actions.action import Result
from cukiln.core.diagnosis import archs, layout, messages, missing, network, probes, remaking
from cukiln.core.diagnosis.evidence import Amendment, Failure, Finding, Project
from cukiln.core.diagnosis.excerpts import COMPILER_ERROR, excerpt, lines_of
from cukiln.core.drivers.timetable import STARTING_AGAIN
from cukiln.core.plan.steps import Step
from cukiln.core.problems import Problem
from cukiln.core.toolchains.arch import briefly
from cukiln.core.wording import some

_RULES = (
    layout.wrong_build_system,
    layout.versioned_path,
    archs.unsupported_arch,
    archs.pasted_arch_list,
    archs.clashing_archs,
    archs.needs_suffix,
    messages.unknown_standard,
    messages.known_message,
    messages.installs_into_toolchain,
    remaking.cannot_remake,
    missing.known_package,
    network.needs_network,
    layout.missing_target,
    layout.missing_output_folder,
    layout.folder_in_the_way,
    layout.above_the_sources,
    layout.undeclared_product,
    layout.incomplete_sdist,
    remaking.remaking_failed,
    messages.library_not_loaded,
    missing.unknown_package,
    missing.own_header,
    messages.warning_as_error,
    archs.unasked_arch,
)
"""The first rule that recognises a failure explains it, so the order matters."""
_BEFORE_COMPILING = ("needs-network", "missing-package", "outside-sources")
_MOST_NAMED = 8
_LAST_LINES = 8


class FailedStep(NamedTuple):
    step: Step
    result: Result
    log: bytes


class Diagnosis(NamedTuple):
    problems: list[Problem]
    amendments: list[Amendment]


class _Cause(NamedTuple):
    code: str
    message: str
    remedy: str


def diagnose(project: Project, failed: Sequence[FailedStep]) -> Diagnosis:
    groups: dict[_Cause, list[Step]] = {}
    amendments = []
    for failure, result, is_indirect in _causes_first(failed):
        if problem := result.problem:
            cause = _Cause(problem.code, problem.message, problem.remedy)
        else:
            finding = None if is_indirect else _finding(project, failure)
            cause = _cause(failure, result, finding or Finding(""), is_indirect)
            amendments += [finding.amendment] if finding and finding.amendment else []
        groups.setdefault(cause, []).append(failure.step)
    problems = [
        Problem("error", code, _with_place(steps, message), remedy, steps[0].name)
        for (code, message, remedy), steps in groups.items()
    ]
    return Diagnosis(problems, amendments)


def _causes_first(failed: Sequence[FailedStep]) -> Iterator[tuple[Failure, Result, bool]]:
    """Yields each driver after the compiles that stopped it.

    The flag is True for a driver that failed only because those compiles did.
    """
    calls_of = defaultdict[str | None, dict[str, FailedStep]](dict)
    for each in failed:
        calls_of[each.step.parent][each.step.label] = each
    for step, result, log in failed:
        if step.parent:
            continue
        lines, calls = lines_of(log.rpartition(STARTING_AGAIN.encode())[2]), calls_of[step.name]
        logs = {label: lines_of(each.log) for label, each in calls.items()}
        blamed, own = (
            probes.find_blamed(lines, logs) if step.action.kind == "driver" else ((), lines)
        )
        # A call that was stopped at a limit is always reported, even if it was only a probe.
        for label, call in calls.items():
            if label in blamed or call.result.problem:
                yield Failure(call.step, logs[label]), call.result, False
        is_indirect = bool(blamed) and not any(map(COMPILER_ERROR.search, own))
        yield Failure(step, own), result, is_indirect


def _finding(project: Project, failure: Failure) -> Finding | None:
    found = next(filter(None, (rule(project, failure) for rule in _RULES)), None)
    if not found and failure.step.action.kind == "driver" and project.request.other_build_systems:
        others = " or ".join(project.request.other_build_systems)
        return Finding(f"The project can also be built with --build-system {others}.")
    if found and found.code in _BEFORE_COMPILING and failure.step.action.kind == "driver":
        cause = f"{found.cause} {archs.own_archs_hint(project)}".strip()
        return replace(found, cause=cause)
    return found


def _cause(failure: Failure, result: Result, finding: Finding, is_indirect: bool) -> _Cause:
    kind, status = failure.step.action.kind, f"ended with status {result.exit_status}"
    failure_lines = list(filter(probes.TARGET_FAILED.search, failure.lines)) if is_indirect else []
    lines = [finding.quote] if finding.quote else failure_lines or failure.lines
    shown = excerpt(lines[-_LAST_LINES:] if is_indirect else lines)
    if kind == "driver":
        lead, code = finding.cause or f"The build {status}:", finding.code
    else:
        lead, code = finding.cause or ("" if shown else f"The command {status}."), None
    return _Cause(code or f"{kind}-failed", f"{lead}\n{shown}".rstrip(), finding.remedy)


def _with_place(steps: Sequence[Step], message: str) -> str:
    subjects = _some(step.source or step.name.removeprefix(f"{step.variant}/") for step in steps)
    built_for = some(briefly(arch for step in steps for arch in step.archs), _MOST_NAMED)
    variants = _some(step.variant for step in steps)
    place = f"{subjects} failed"
    place += f" for {built_for}" if built_for else ""
    place += f" in variant {variants}" if variants else ""
    return f"{place}:{message}" if message.startswith("\n") else f"{place}: {message}"


def _some(names: Iterable[str]) -> str:
    return some(sorted(set(filter(None, names))), _MOST_NAMED)
