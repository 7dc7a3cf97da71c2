"""Runs a test action, reads the reports that it wrote, and judges it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from cukiln.core.actions.action import Result
from cukiln.core.limits import MIB
from cukiln.core.problems import Problem
from cukiln.core.sources import globs
from cukiln.core.sources.tree import Entry
from cukiln.core.test_reports import junit
from cukiln.core.test_reports.cases import CASES, Case, Cases
from cukiln.core.test_reports.judging import ending, judge
from cukiln_worker.executors.base import Exit
from cukiln_worker.jobs.job import Job
from cukiln_worker.jobs.outputs import is_publishable, store_file, unpublishable
from cukiln_worker.jobs.results import limit_problem, result_without_outputs
from cukiln_worker.jobs.sandbox import open_sandbox
from cukiln_worker.test_runner.bare import provide_bare
from cukiln_worker.test_runner.gpu_pool import holding_gpu

MOST_ATTACHMENTS = 1000
MOST_ATTACHED_BYTES = 1024 * MIB
LOG_END_BYTES = 16 * 1024


def run_test(job: Job) -> Result:
    terms, cache = job.action.test, job.settings.cache
    assert terms
    job = within_timeout(job)
    bare = provide_bare(terms.runtime, job.blobs, cache) if terms.runtime else None
    with holding_gpu(job), open_sandbox(job, bare) as session:
        ended = session.run(job.command, job.log.write)
    result = result_without_outputs(job, ended)
    every = written_files(job)
    written = publishable(every)
    warnings = unpublishable(filter(globs.from_root([*terms.attach, *terms.reports]), every))
    reported, unread = _read_reports(terms.reports, written, ended.status)
    attached, excess = attach(job, terms.attach, written)
    log = job.log.content()[-LOG_END_BYTES:].decode(errors="replace")
    fault = limit_problem_of(job, ended, "tests") or unread or excess
    cases, problem = judge(terms.name, ended.status, reported, fault, log, result.seconds)
    encoded = Cases(cases=cases).model_dump_json(exclude_defaults=True).encode()
    outputs = {f"{job.action.folder}/{path}": entry for path, entry in attached.items()}
    outputs[CASES] = Entry("file", *job.blobs.put(encoded))
    return result.model_copy(update={"outputs": outputs, "problem": problem, "warnings": warnings})


def within_timeout(job: Job) -> Job:
    assert job.action.test
    seconds = min(job.action.test.seconds, job.limits.seconds)
    return replace(job, limits=replace(job.limits, seconds=seconds))


def limit_problem_of(job: Job, ended: Exit, section: str) -> Problem | None:
    """The limit that ended the run, if one did."""
    terms = job.action.test
    assert terms
    stop = limit_problem(job.limits, ended.stopped) if ended.stopped else None
    if stop and ended.stopped == "time" and terms.seconds <= job.limits.seconds:
        remedy = f"Raise `timeout` in {section}.{terms.name}, if it needs longer."
        return replace(stop, remedy=remedy)
    return stop


def publishable(written: Mapping[str, Path]) -> dict[str, Path]:
    return {path: file for path, file in written.items() if is_publishable(path)}


def written_files(job: Job) -> dict[str, Path]:
    """By path from the test's folder. A report that came with the sources is not among them."""
    prefix = f"{job.action.folder}/"
    changed = [p for p in job.workspace.changes() if p.startswith(prefix)]
    found = {path.removeprefix(prefix): job.workspace.locate(path) for path in changed}
    return {path: file for path, file in found.items() if file and file.is_file()}


def _read_reports(
    patterns: Sequence[str], written: dict[str, Path], status: int
) -> tuple[list[Case] | None, Problem | None]:
    if not patterns:
        return None, None
    cases, size = list[Case](), 0
    for path in filter(globs.from_root(patterns), written):
        try:
            size += written[path].stat().st_size
            junit.require_size(size)
            cases += junit.read_junit(written[path].read_bytes())
        except (junit.BadReportError, PermissionError) as error:
            reason = error.strerror if isinstance(error, OSError) else error.cause
            cause = f"{ending(status)} Its report {path} cannot be read: {reason}."
            return cases, Problem("error", "bad-report", cause, "Make it write plain JUnit XML.")
    for pattern in patterns:
        if not any(map(globs.from_root([pattern]), written)):
            if status:
                return cases, None  # The exit status says more.
            others = [path for path in written if path.endswith(".xml")]
            remedy = f"It wrote {others[0]}: correct `report`." if others else "Correct `report`."
            return cases, Problem("error", "no-report", f"It wrote no report {pattern}.", remedy)
    return cases, None


def attach(
    job: Job, patterns: Sequence[str], written: Mapping[str, Path]
) -> tuple[dict[str, Entry], Problem | None]:
    paths = list(filter(globs.from_root(patterns), written))
    size = sum(written[path].stat().st_size for path in paths)
    if len(paths) > MOST_ATTACHMENTS or size > MOST_ATTACHED_BYTES:
        limit = f"{MOST_ATTACHMENTS:,} files or {MOST_ATTACHED_BYTES // MIB:,} MiB"
        cause = f"Its attachments are over the limit of {limit}."
        return {}, Problem("error", "too-much-output", cause, "Narrow `attach`.")
    return {path: store_file(written[path], job.blobs) for path in paths}, None
