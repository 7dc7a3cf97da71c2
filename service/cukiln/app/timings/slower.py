"""The gate `slower`: judges the times that were measured in turn with the baseline's."""

from collections.abc import Iterator

from cukiln.app.engine.records import Build
from cukiln.app.timings.documents import Timing
from cukiln.app.timings.gather import Gathered
from cukiln.core.kernels.gates import Finding, Judged, names_of, waiver_for
from cukiln.core.kernels.spelling import brief_name
from cukiln.core.problems import Problem
from cukiln.core.recipe.gates import Gates
from cukiln.core.timing import wording

_MOST_NAMED = 5


def judge(build: Build, gates: Gates) -> Judged:
    assert gates.slower
    gathered, judged, limit = Gathered(build), Judged(), 1 + gates.slower.limit / 100
    paired = [each for each in gathered.timings if each.against and each.against.build != build.id]
    compared = {(each.benchmark, each.variant) for each in paired}
    for run in gathered.runs:
        if run.outcome == "same-bytes":
            judged.checked += 1
        elif (run.benchmark, run.variant) not in compared:
            why = (
                "was not compared with the baseline" if run.outcome == "measured" else "was NOT RUN"
            )
            judged.reasons.append(f"The benchmark {run.benchmark} ({run.variant}) {why}.")
    for timing in paired:
        assert timing.against and timing.ratio
        kernel = gathered.kernel_of(timing)
        names = (timing.name, timing.benchmark, *(names_of(kernel) if kernel else ()))
        waiver = waiver_for(gates, "slower", kernel.arch if kernel else None, *names)
        if timing.verdict == "unsure" and (timing.high or limit + 1) > limit and not waiver:
            judged.reasons.append(f"It is unsure whether this is slower: {_told(timing)}")
            continue
        judged.checked += 1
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
                    message=_told(timing) + causes,
                    reason=waiver.reason if waiver else None,
                )
            )
    judged.not_checked = len(judged.reasons)
    return judged


def gaps(judged: Judged) -> Iterator[Problem]:
    """Only a warning, as for a test that is not run. `required` on a benchmark makes it fail."""
    if judged.checked and not judged.reasons:
        return
    reasons = judged.reasons[:_MOST_NAMED] or ["No benchmark ran."]
    if (more := len(judged.reasons) - _MOST_NAMED) > 0:
        reasons.append(f"… and {more:,} more")
    state = "is incomplete" if judged.checked else "was NOT RUN"
    remedy = "`cukiln timings ID` has the details."
    if any(reason.startswith("It is unsure") for reason in judged.reasons):
        remedy += " Raise the benchmark's `seconds`, or leave noisy kernels out with `kernels`."
    cause = " ".join([f"The gate slower {state}.", *reasons])
    yield Problem("warning", "gate-incomplete", cause, remedy)


def _told(timing: Timing) -> str:
    assert timing.against and timing.ratio
    return (
        f"{brief_name(timing.name)}{timing.shape} ({timing.benchmark}, {timing.variant}) takes "
        f"{wording.time(timing.nanoseconds)}, and the baseline's "
        f"{wording.time(timing.against.nanoseconds)}: "
        f"{wording.change_within(timing.ratio, timing.low, timing.high)}."
    )
