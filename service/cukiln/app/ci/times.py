"""The part of a pull request's comment that says what its benchmarks measured."""

from collections import Counter
from collections.abc import Iterator

from cukiln.app.paging import Paging
from cukiln.app.service import Service
from cukiln.app.timings import stored
from cukiln.app.timings.documents import Timing
from cukiln.core.ci.markdown import code, table
from cukiln.core.timing import wording
from cukiln.store.database import Record

MOST_TIMES = 25
_HEADINGS = ("Kernel", "Variant", "Before", "After", "Change", "Verdict", "Likely cause")


def comment_parts(service: Service, row: Record) -> Iterator[str]:
    report = stored.show(service, row)
    if not report.runs:
        return
    outcomes = Counter(run.outcome for run in report.runs)
    verdicts = [f"{count:,} {verdict}" for verdict, count in report.verdicts.items()]
    gpus = sorted({run.gpu.name for run in report.runs if run.gpu})
    if verdicts:
        on = f" on {', '.join(map(code, gpus))}" if gpus else ""
        yield f"**Times**, measured in turn{on}: {', '.join(verdicts)}."
    if alone := sum(run.outcome == "measured" and not run.against for run in report.runs):
        yield f"Benchmarks that were not compared with the baseline: {alone:,}."
    if outcomes["same-bytes"]:
        yield f"Benchmarks that are the same bytes as the baseline's: {outcomes['same-bytes']:,}."
    unrun = [run for run in report.runs if run.outcome in ("not-run", "rejected")]
    if unrun:
        yield f"**Benchmarks NOT RUN: {len(unrun):,}.** {code(unrun[0].reason)}"
    first = stored.list_timings(service, row, Paging(None, MOST_TIMES)).items
    if moved := [each for each in first if each.verdict not in (None, "same")]:
        yield table(_HEADINGS, map(_cells, moved))
    if (total := sum(report.verdicts.values()) - report.verdicts.get("same", 0)) > MOST_TIMES:
        yield f"`cukiln timings {row.id}` shows all {total:,}."


def _cells(timing: Timing) -> tuple[str, ...]:
    old = timing.against
    assert old and timing.ratio
    is_other = old.variant != timing.variant
    return (
        code(timing.label),
        code(f"{old.variant} → {timing.variant}" if is_other else timing.variant),
        wording.time(old.nanoseconds),
        wording.time(timing.nanoseconds),
        wording.change_within(timing.ratio, timing.low, timing.high),
        "**slower**" if timing.verdict == "slower" else str(timing.verdict),
        code("; ".join(timing.causes)) if timing.causes else "",
    )
