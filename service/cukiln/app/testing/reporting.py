"""Counts a build's test cases, publishes its reports, and says what they mean for the build."""

import json
from collections.abc import Iterator, Sequence

from sqlalchemy import select

from cukiln.app.builds.ledger import Ledger
from cukiln.app.testing.gpu_choice import NOT_RUN
from cukiln.core.actions.action import Result
from cukiln.core.plan.steps import Step
from cukiln.core.plan.tests.names import is_run_step
from cukiln.core.plan.tests.runs import below
from cukiln.core.problems import Problem
from cukiln.core.request import Request
from cukiln.core.sources.tree import Entry
from cukiln.core.states import BuildStatus, Reuse
from cukiln.core.test_reports import reports
from cukiln.core.test_reports.cases import CASES, REPORTS, Case, Cases
from cukiln.core.test_reports.reports import Tested
from cukiln.core.wording import some
from cukiln.store.blobs import BlobStore
from cukiln.store.database import Record, upsert
from cukiln.store.tables.builds import artifacts, steps

_NAMES_SHOWN = 8


def without_runs(failed: Sequence[Record]) -> list[Record]:
    """A failed test stops nothing: every other test still runs, and all are reported."""
    return [row for row in failed if not is_run_step(row.name)]


def conclude(
    blobs: BlobStore, ledger: Ledger, request: Request, status: BuildStatus
) -> BuildStatus:
    """`status` is what the build would end as without its tests."""
    if not request.recipe.tests:
        return status
    if request.only:
        not_run = len(request.recipe.tests) * len(request.variants)
        ledger.row["tests"] = json.dumps({"not_run": not_run})
        return status
    rows = ledger.connection.execute(select(steps).filter_by(build=ledger.seq))
    tests, results, files = list[Tested](), list[Result](), dict[str, Entry]()
    for row in sorted((row for row in rows if is_run_step(row.name)), key=lambda row: row.name):
        results.append(Result.model_validate_json(row.result))
        tests.append(_tested(blobs, row, results[-1], files))
    files[f"{REPORTS}/junit.xml"] = Entry("file", *blobs.put(reports.merged_junit(tests)))
    files[f"{REPORTS}/summary.json"] = Entry("file", *blobs.put(reports.summary(tests)))
    shared = {"build": ledger.seq, "step": REPORTS, "executable": False}
    published = [
        shared | {"path": path, "sha256": entry.content, "size": entry.size}
        for path, entry in files.items()
    ]
    upsert(ledger.connection, artifacts, published)
    cached = reports.totals([test for test in tests if test.cached])["passed"]
    ledger.row["tests"] = json.dumps(reports.totals(tests) | {"cached": cached})
    problems = list(_problems(ledger.row["id"], request, tests, results))
    if ledger.report(problems) or status != BuildStatus.SUCCEEDED:
        return status
    blames = {
        result.blame
        for test, result in zip(tests, results, strict=True)
        if test.outcome == "failed"
    }
    return BuildStatus.ERROR if blames == {"service"} else BuildStatus.FAILED


def _tested(blobs: BlobStore, row: Record, result: Result, files: dict[str, Entry]) -> Tested:
    """Adds its attachments to `files`."""
    step = Step.model_validate_json(row.spec)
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
        cached=row.reuse == Reuse.ACTION,
        gpu=None if is_unrun else terms.gpu,
        seconds=result.seconds,
        attachments=sorted(attached),
        cases=cases,
    )


def _problems(
    build_id: str, request: Request, tests: Sequence[Tested], results: Sequence[Result]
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
            yield Problem("error", problem.code, message, problem.remedy, group[0].step)
            continue
        is_required = request.recipe.tests[name].required
        subject = f"The required test {name}" if is_required else f"The test {name}"
        remedy = problem.remedy
        if "cukiln worker" in remedy:
            remedy += f" Then `cukiln test {build_id}` runs it without compiling."
        message = f"{subject} was NOT RUN in variant {variants}. {problem.message}"
        yield Problem("error" if is_required else "warning", "test-not-run", message, remedy)
