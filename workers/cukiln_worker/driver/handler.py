"""Runs a driver action: the project's own build, whose calls of compilers the worker answers."""

import posixpath
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from threading import Event

from cukiln.core import sandbox
from cukiln.core.actions.action import Result
from cukiln.core.actions.usage import Usage
from cukiln.core.compilers import nvcc
from cukiln.core.drivers.journal import JournalCall
from cukiln.core.drivers.reach import LAUNCHERS
from cukiln.core.drivers.record import RECORD, Compile, DriverRecord
from cukiln.core.drivers.timetable import STARTING_AGAIN
from cukiln.core.sources.tree import Entry
from cukiln_worker.driver import parallelism
from cukiln_worker.driver.built_archs import built_archs
from cukiln_worker.driver.call_socket import SHIM_SOURCE
from cukiln_worker.driver.calls import Calls
from cukiln_worker.driver.configure import configure
from cukiln_worker.driver.environment import driver_environment
from cukiln_worker.driver.journal import JournalKeeper
from cukiln_worker.driver.live_folder import LiveFolder
from cukiln_worker.driver.missing_history import missing_history_warnings
from cukiln_worker.driver.opened_files import OpenedFiles
from cukiln_worker.driver.products import age_old_binaries, choose_artifacts, named_artifacts
from cukiln_worker.driver.replaced_files import replaced_file_warnings
from cukiln_worker.driver.run import Run
from cukiln_worker.driver.snapshot import Snapshot
from cukiln_worker.driver.source_reads import reads_so_far
from cukiln_worker.driver.tracker import CallTracker, keep_timetable, last_timetable
from cukiln_worker.driver.unstable_options import find_unstable_options
from cukiln_worker.executors.base import Command, Exit, Session
from cukiln_worker.jobs.job import Job
from cukiln_worker.jobs.outputs import BadOutputError
from cukiln_worker.jobs.phase_times import OF_CONFIGURE, phase_times, set_aside_as_configures
from cukiln_worker.jobs.results import result_without_outputs
from cukiln_worker.jobs.sandbox import install_toolchain, open_sandbox
from cukiln_worker.jobs.shipped import distrust_shipped_files


def run_driver(job: Job) -> Result:
    last, slots = last_timetable(job), job.coordinator.fleet_slots()
    jobs = parallelism.chosen(job, last, slots)
    tracker, journal = CallTracker(job, last, slots), JournalKeeper(job.blobs, slots)
    result, doubt = _run_once(job, tracker, jobs, journal)
    if starts_again := bool(doubt) and not job.cancelled.is_set():
        job.log.write(f"\n{STARTING_AGAIN} With {jobs.ahead}, {doubt}.\n".encode(errors="replace"))
        tracker = CallTracker(job, tracker.timetable(is_whole=False), slots)
        result, _ = _run_once(job, tracker, jobs._replace(ahead=None), journal)
    table = tracker.timetable(is_whole=result.succeeded)
    keep_timetable(job, table.after_a_run(needed_its_order=starts_again and result.succeeded))
    counts = tracker.host_compiles
    # A call that failed in a build that did not was a probe.
    counts = counts.model_copy(update={"total": counts.done}) if result.succeeded else counts
    return result.model_copy(update={"host_compiles": counts if counts.total else None})


def _run_once(
    job: Job, tracker: CallTracker, jobs: parallelism.Parallelism, journal: JournalKeeper
) -> tuple[Result, str | None]:
    """The result, and the reason to run again with the usual parallelism, if there is one."""
    blobs, tree = job.blobs, job.blobs.tree(job.action.tree)
    toolchain = install_toolchain(job, job.lock, SHIM_SOURCE, LAUNCHERS)
    job = replace(job, cancelled=_InnerEvent(job.cancelled))
    job.meter.outlook = tracker.outlook
    with ExitStack() as watching:
        with open_sandbox(job, toolchain) as session:
            sources = job.workspace.root / "src"
            age_old_binaries(sources, tree, job.action)
            distrust_shipped_files(job.workspace.root, tree, job.action)
            opened = watching.enter_context(closing(OpenedFiles(sources, tree)))
            snapshot = Snapshot(
                watching.enter_context(closing(LiveFolder(sources))),
                tree,
                blobs,
                job.limits.output_bytes,
                is_checked=job.action.traits.checks_calls,
                is_unopened=opened.is_unopened,
            )
            run = Run.of(job, snapshot, opened, tracker, jobs, journal)
            calls = Calls(run)
            ended = calls.serve(lambda: _commands(run, calls, session))
        result = _result(run, calls, ended)
        if early := run.early_reads.first():
            return result, f"a compile read {early} before its last change"
        is_suspect = run.looks_ahead and parallelism.may_be_to_blame(job, tracker, result)
        return result, "it did not pass" if is_suspect else None


class _InnerEvent(Event):
    """Set by itself, or with the outer one. Only `is_set` sees the latter."""

    def __init__(self, outer: Event) -> None:
        super().__init__()
        self._outer = outer

    def is_set(self) -> bool:
        return super().is_set() or self._outer.is_set()


def _commands(run: Run, calls: Calls, session: Session) -> Exit:
    job, jobs = run.job, run.jobs

    def command(argv: Sequence[str], count: int) -> Command:
        return Command(argv, job.action.folder, driver_environment(job.action, count))

    def execute(write: Callable[[bytes], None]) -> Exit:
        before = session.cpu_seconds
        noted = JournalCall(output="configure", kind="configure", place="in-place")
        with calls.configuring(), run.journal.noting(noted):
            ended = session.run(command(job.action.configure, jobs.usual), write)
        noted.seconds = noted.ended_at - noted.asked_at
        noted.usage = Usage(cpu_seconds=round(session.cpu_seconds - before, 4))
        set_aside_as_configures(job.workspace)
        return ended

    if job.action.configure:
        ended = configure(run, calls.cache, execute)
        if ended.status or ended.stopped:
            return ended
    run.tracker.begin()
    return session.run(command(job.action.argv, jobs.ahead or jobs.usual), run.tracker.write_log)


def _result(run: Run, calls: Calls, ended: Exit) -> Result:
    job, snapshot = run.job, run.snapshot
    result = result_without_outputs(job, ended)
    if ended.stopped in ("output", "cancelled"):
        return result
    run.journal.split_configure(phase_times(job.workspace, OF_CONFIGURE))
    result = result.model_copy(update={"journal": run.journal.store(snapshot)})
    if not result.succeeded:
        return _with_named_files(result, job, snapshot)
    try:
        return result.model_copy(update=_outputs(run, calls))
    except BadOutputError as error:
        result = _with_named_files(result, job, snapshot)
        return result.model_copy(update={"problem": error.problem()})


def _with_named_files(result: Result, job: Job, snapshot: Snapshot) -> Result:
    """A failed build still publishes what its recipe names, since a log there may say why."""
    named = named_artifacts(snapshot, job.action.outputs, job.action.folder)
    fields = {"outputs": named.files, "links": named.links, "warnings": named.warnings}
    return result.model_copy(update=fields)


def _outputs(run: Run, calls: Calls) -> dict[str, object]:
    """The fields of a successful result."""
    job, snapshot, blobs, prefix = run.job, run.snapshot, run.job.blobs, f"{sandbox.SOURCES}/"
    compiles = [one for one in run.compiles if one.result.succeeded]
    kept = {path.removeprefix(prefix) for one in compiles for path in _kept_files(one)}
    artifacts = choose_artifacts(snapshot, job.action.outputs, job.action.folder, kept)
    archs = built_archs(blobs, artifacts.files, compiles)
    record = DriverRecord(
        compiles=sorted(compiles, key=lambda one: one.step.name),
        macros=sorted(run.macros),
        archs=sorted(archs),
        in_place=run.in_place,
    )
    stored = Entry("file", *blobs.put(record.model_dump_json(exclude_defaults=True).encode()))
    outputs = artifacts.files | {RECORD: stored}
    log, sources = job.log.content(), blobs.tree(job.action.tree)
    # The first warning already names a missing history among its possible causes.
    doubts = replaced_file_warnings(log, sources, snapshot) or missing_history_warnings(log)
    fields: dict[str, object] = {
        "outputs": outputs,
        "links": artifacts.links,
        "warnings": artifacts.warnings + doubts,
        "unstable": find_unstable_options(log, snapshot, compiles),
        "call_keys": calls.cache.stored_keys(),
        "cacheable": not run.rests_on_likeness,
    }
    if job.action.traits.watches_drivers and job.lease.writes_cache:
        if job.action.keeps_tree:
            # All that was made is about to be stored, and a source may be among it by a new name.
            for path in filter(snapshot.is_made, snapshot.folder.present):
                snapshot.peek(path)
        fields["reads"] = reads_so_far(job, run.opened, snapshot)
    return fields


def _kept_files(one: Compile) -> list[str]:
    """What a call left beside the output that it named, as --keep does."""
    action = one.step.action
    output = nvcc.parse(action.argv[1:], action.folder).last("o")
    paths = list(one.result.outputs)
    named = [p for p in paths if output and posixpath.basename(p) == posixpath.basename(output)]
    return [path for path in paths if path not in named] if named else []
