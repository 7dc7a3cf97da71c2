"""The gate `slower`: judges the times that were measured in turn with the baseline's."""

from typing import NamedTuple

from cukiln.app.engine.records import Build
from cukiln.app.timings.documents import BenchmarkRun, Timing
from cukiln.app.timings.gather import Measurements
from cukiln.core.kernels.gates import Finding, Judged, names_of, waiver_for
from cukiln.core.problems import Problem
from cukiln.core.recipe.gates import Gates
from cukiln.core.timing import wording
from cukiln.core.timing.trial import TOTAL

_MOST_NAMED = 5


class _Gap(NamedTuple):
    """Something that the gate could not judge."""

    cause: str
    remedy: str
    must_fail: bool


def judge(build: Build, gates: Gates) -> tuple[Judged, list[Problem]]:
    """The problems are about what it could not judge."""
    assert gates.slower
    measured, judged, gaps = Measurements(build), Judged(), list[_Gap]()
    tables, limit = build.request.recipe.benchmarks, 1 + gates.slower.limit / 100
    runs = {(run.benchmark, run.variant): run for run in measured.runs}
    summed = {(each.benchmark, each.variant) for each in measured.timings if each.name == TOTAL}
    for run in measured.runs:
        judged.checked += run.outcome == "same-bytes"
        if run.outcome != "same-bytes" and not run.against:
            is_alone = run.outcome == "measured"
            why = "was not compared with the baseline" if is_alone else "was NOT RUN"
            lacks_baseline = is_alone and gates.missing_baseline == "fail"
            cause = f"The benchmark {run.benchmark} ({run.variant}) {why}."
            gaps.append(_Gap(cause, "", tables[run.benchmark].required or lacks_baseline))
    for timing in measured.timings:
        run = runs[timing.benchmark, timing.variant]
        if not run.against or (not timing.against and (run.benchmark, run.variant) in summed):
            continue
        kernel = measured.kernel_of(timing)
        names = (timing.name, timing.benchmark, *(names_of(kernel) if kernel else ()))
        waiver = waiver_for(gates, "slower", kernel.arch if kernel else None, *names)
        if inconclusive := _why_inconclusive(timing, run, limit):
            gaps += [] if waiver else [_Gap(*inconclusive, tables[run.benchmark].required)]
            continue
        judged.checked += 1
        assert timing.against and timing.ratio
        if timing.verdict == "slower" and timing.ratio > limit:
            causes = f" Likely cause: {'; '.join(timing.causes)}." if timing.causes else ""
            fails = gates.slower.action == "fail"
            judged.findings.append(
                Finding(
                    gate="slower",
                    outcome="waived" if waiver else "failed" if fails else "warned",
                    kernel=timing.name,
                    number=timing.kernel,
                    arch=kernel.arch if kernel else None,
                    artifact=kernel.artifact if kernel else "",
                    before=timing.against.nanoseconds,
                    after=timing.nanoseconds,
                    message=_comparison(timing) + causes,
                    reason=waiver.reason if waiver else None,
                )
            )
    judged.not_checked = len(gaps)
    may_fail, is_complete = gates.slower.action == "fail", judged.checked and not gaps
    return judged, [] if is_complete else [_incomplete(build.id, judged, gaps, may_fail)]


def _why_inconclusive(timing: Timing, run: BenchmarkRun, limit: float) -> tuple[str, str] | None:
    """Why the verdict does not answer the gate, with a remedy."""
    if not (old := timing.against) or timing.ratio is None:
        return f"{_named(timing)} has no counterpart in the baseline.", ""
    if run.is_edited and (old.name, old.shape) != (timing.name, timing.shape):
        return f"Both the benchmark and this launch have changed: {_comparison(timing)}", ""
    if timing.verdict == "unsure" and (timing.high is None or timing.high > limit):
        remedy = "Raise the benchmark's `seconds`, or leave noisy kernels out with `kernels`."
        return f"It is unsure whether this is slower: {_comparison(timing)}", remedy
    if timing.verdict == "same" and timing.ratio > limit:
        return f"This is too short for the GPU's timer: {_comparison(timing)}", "Give it more work."
    return None


def _incomplete(build_id: str, judged: Judged, gaps: list[_Gap], may_fail: bool) -> Problem:
    causes = [each.cause for each in gaps[:_MOST_NAMED]] or ["No benchmark ran."]
    if (more := len(gaps) - _MOST_NAMED) > 0:
        causes.append(f"… and {more:,} more.")
    state = "is incomplete" if judged.checked else "was NOT RUN"
    remedies = dict.fromkeys(filter(None, (each.remedy for each in gaps)))
    return Problem(
        "error" if may_fail and any(each.must_fail for each in gaps) else "warning",
        "gate-incomplete",
        " ".join([f"The gate slower {state}.", *causes]),
        " ".join([*remedies, f"`cukiln timings {build_id}` has the details."]),
    )


def _named(timing: Timing) -> str:
    return f"{timing.label} ({timing.benchmark}, {timing.variant})"


def _comparison(timing: Timing) -> str:
    assert timing.against and timing.ratio
    return (
        f"{_named(timing)} takes "
        f"{wording.time(timing.nanoseconds)}, and the baseline's "
        f"{wording.time(timing.against.nanoseconds)}: "
        f"{wording.change_within(timing.ratio, timing.low, timing.high)}."
    )
