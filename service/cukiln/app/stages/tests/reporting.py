"""Counts a build's test cases, publishes its reports, and says what they mean for the build."""

import json
from collections.abc import Iterator, Sequence

from cukiln.app.engine.ledger import Ledger
from cukiln.app.engine.records import Build, StepRecord, failure_status
from cukiln.app.engine.stage import Conclusion
from cukiln.app.running.gpu_choice import NOT_RUN, report_not_run
from cukiln.core.actions.action import Result
from cukiln.core.plan.tests.runs import below
from cukiln.core.problems import Problem, Severity
from cukiln.core.sources.tree import Entry
from cukiln.core.states import Reuse, StepRole
from cukiln.core.test_reports import reports
from cukiln.core.test_reports.cases import CASES, REPORTS, Case, Cases
from cukiln.core.test_reports.reports import Tested
from cukiln.core.wording import some
from cukiln.store.blobs import BlobStore
from cukiln.store.database import upsert
from cukiln.store.tables.builds import artifacts

_NAMES_SHOWN = 8


def conclude(build: Build) -> Conclusion:
    blobs, ran, files = build.service.blobs, build.steps_with(StepRole.TEST), dict[str, Entry]()
    tests = [_tested(blobs, each, files) for each in ran]
    files[f"{REPORTS}/junit.xml"] = Entry("file", *blobs.put(reports.merged_junit(tests)))
    files[f"{REPORTS}/summary.json"] = Entry("file", *blobs.put(reports.summary(tests)))
    shared = {"build": build.seq, "step": REPORTS, "executable": False}
    published = [
        shared | {"path": path, "sha256": entry.content, "size": entry.size}
        for path, entry in files.items()
    ]
    cached = reports.totals([test for test in tests if test.cached])["passed"]
    counts = json.dumps(reports.totals(tests) | {"cached": cached})

    def write(ledger: Ledger) -> None:
        upsert(ledger.connection, artifacts, published)
        ledger.store(tests=counts)

    return Conclusion(
        problems=list(_problems(build, tests, [each.result for each in ran])),
        write=write,
        failure=failure_status(ran),
    )


def _tested(blobs: BlobStore, ran: StepRecord, files: dict[str, Entry]) -> Tested:
    """Adds its attachments to `files`."""
    step, result = ran.step, ran.result
    terms = step.action.test
    assert terms
    is_unrun = result.problem is not None and result.problem.code == NOT_RUN
    if CASES in result.outputs:
        cases = Cases.model_validate_json(blobs.get(result.outputs[CASES].content)).cases
    else:
        message = result.problem.message if result.problem else ""
        cases = [
            Case(name=terms.name, outcome="not_run" if is_unrun else "failed", message=message)
        ]
    attached = {
        f"{REPORTS}/{step.variant}/{terms.name}/{path}": entry
        for path, entry in below(result.outputs, step.action.folder).items()
    }
    files |= attached
    return Tested(
        name=terms.name,
        variant=step.variant,
        step=step.name,
        outcome="passed" if result.succeeded else "not_run" if is_unrun else "failed",
        cached=ran.reuse == Reuse.ACTION,
        gpu=None if is_unrun else terms.gpu,
        seconds=result.seconds,
        attachments=sorted(attached),
        cases=cases,
    )


def _problems(
    build: Build, tests: Sequence[Tested], results: Sequence[Result]
) -> Iterator[Problem]:
    """One for each test and cause, with all the variants that share it."""
    groups: dict[tuple[str, Problem], list[Tested]] = {}
    for test, result in zip(tests, results, strict=True):
        if result.problem:
            groups.setdefault((test.name, result.problem), []).append(test)
    for (name, problem), group in groups.items():
        variants = some([test.variant for test in group], _NAMES_SHOWN)
        if problem.code != NOT_RUN:
            on = f" on {group[0].gpu}" if group[0].gpu else ""
            message = f"The test {name} failed in variant {variants}{on}: {problem.message}"
            # Tuning leaves such a variant out, and goes on with the others.
            severity: Severity = "warning" if build.request.tune else "error"
            yield Problem(severity, problem.code, message, problem.remedy, group[0].step)
        else:
            yield report_not_run(build, "test", name, variants, problem)
