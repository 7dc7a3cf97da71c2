"""Stores a build's times, and says what its benchmarks mean for it."""

from collections import Counter
from collections.abc import Iterator

from cukiln.app.documents import Benchmarks
from cukiln.app.engine.ledger import Ledger
from cukiln.app.engine.records import Build, failure_status
from cukiln.app.engine.stage import Conclusion
from cukiln.app.running.gpu_choice import report_not_run
from cukiln.app.stages.benchmarks.baseline import NOT_COMPARED
from cukiln.app.timings.documents import BenchmarkReport, BenchmarkRun
from cukiln.app.timings.gather import Measurements
from cukiln.app.timings.stored import series_of
from cukiln.core.plan.tests.runs import below, runs_asked_for
from cukiln.core.problems import Problem, Severity
from cukiln.core.states import StepRole
from cukiln.core.test_reports.cases import REPORTS
from cukiln.core.timing.results import ATTACHED
from cukiln.core.wording import some
from cukiln.store.database import upsert
from cukiln.store.tables.builds import artifacts
from cukiln.store.tables.timings import benchmark_reports, timings

_NAMES_SHOWN = 8
_NARROWED = "The request has --only, which may leave out what it links."


def conclude(build: Build) -> Conclusion:
    measured, request = Measurements(build), build.request
    runs = measured.runs
    if request.only:
        runs = [
            BenchmarkRun(benchmark=name, variant=variant, outcome="not-run", reason=_NARROWED)
            for variant, name in runs_asked_for(request, request.recipe.benchmarks)
        ]
    outcomes = Counter(run.outcome for run in runs)
    counts = Benchmarks(
        measured=outcomes["measured"],
        not_run=outcomes["not-run"] + outcomes["rejected"],
        same_bytes=outcomes["same-bytes"],
        failed=outcomes["failed"],
    ).model_dump_json()
    verdicts = Counter(each.verdict for each in measured.timings if each.verdict)
    report = BenchmarkReport(runs=runs, verdicts=verdicts, is_ranking=request.tune)
    summary = {"build": build.seq, "summary": report.model_dump_json()}
    rows = [
        {
            "build": build.seq,
            "number": each.number,
            "series": series_of(each),
            "words": f"{each.benchmark} {each.variant} {each.name}".lower().replace("\0", ""),
            "document": each.model_dump_json(),
        }
        for each in measured.timings
    ]
    attached = list(_attachments(build))

    def write(ledger: Ledger) -> None:
        upsert(ledger.connection, benchmark_reports, [summary])
        upsert(ledger.connection, timings, rows)
        upsert(ledger.connection, artifacts, attached)
        ledger.store(benchmarks=counts)

    return Conclusion(
        problems=[*_faults(build, measured), *_warnings(measured)],
        write=write,
        failure=failure_status(build.steps_with(StepRole.BENCHMARK)),
    )


def _attachments(build: Build) -> Iterator[dict[str, object]]:
    """Beside the tests' reports, which no verification compares."""
    for each in build.steps_with(StepRole.BENCHMARK):
        trial, terms = each.step.action.trial, each.step.action.test
        for side, origin in enumerate(trial.origins if trial else ()):
            files = {} if origin.baseline else below(each.result.outputs, f"{ATTACHED}/{side}")
            for path, entry in files.items():
                yield {
                    "build": build.seq,
                    "path": f"{REPORTS}/{origin}/benchmarks/{terms and terms.name}/{path}",
                    "sha256": entry.content,
                    "size": entry.size,
                    "executable": False,
                    "step": REPORTS,
                }


def _faults(build: Build, measured: Measurements) -> Iterator[Problem]:
    """One for each benchmark and cause, with all the variants that share it."""
    request, groups = build.request, dict[tuple[str, Problem], list[BenchmarkRun]]()
    for run, fault in measured.faults:
        groups.setdefault((run.benchmark, fault), []).append(run)
    for (name, fault), group in groups.items():
        variants = some([run.variant for run in group], _NAMES_SHOWN)
        if group[0].outcome == "failed":
            message = f"The benchmark {name} failed in variant {variants}: {fault.message}"
            severity: Severity = "warning" if request.tune else "error"
            yield Problem(severity, fault.code, message, fault.remedy, group[0].step)
        elif group[0].outcome == "not-run":
            yield report_not_run(build, "benchmark", name, variants, fault)
    if request.tune and all(run.outcome in ("failed", "rejected") for run in measured.runs):
        cause = "No variant passed its tests and ran its benchmarks, so none is ranked."
        yield Problem("error", "nothing-ranked", cause, "The warnings say why each was dropped.")


def _warnings(measured: Measurements) -> Iterator[Problem]:
    for run in measured.without_baseline:
        cause = f"The benchmark {run.benchmark} ({run.variant}) is not compared. {run.reason}"
        remedy = "The baseline's program runs with this build's arguments."
        yield Problem("warning", NOT_COMPARED, cause, remedy, run.step)
    if any(run.conditions and run.conditions.other_processes for run in measured.runs):
        cause = "Another program was on the GPU during the benchmarks, and may have slowed them."
        yield Problem("warning", "gpu-shared", cause, "Give the worker a GPU of its own.")
