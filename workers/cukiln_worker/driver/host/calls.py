"""Answers a driver's calls of gcc and clang: from the cache, in place, or as a step."""

import posixpath
import stat
import statistics
import time
from collections import defaultdict, deque
from contextlib import suppress

from cukiln.core.actions.action import Result
from cukiln.core.actions.memory import expected_memory
from cukiln.core.actions.usage import Usage
from cukiln.core.compilers import gcc
from cukiln.core.compilers.gcc_parts import parts_of
from cukiln.core.drivers.record import InPlace
from cukiln.core.drivers.timetable import LONG_SECONDS
from cukiln.core.plan.steps import Step
from cukiln.core.sandbox import SOURCES
from cukiln.store.blobs import BlobLostError
from cukiln_worker.compile.trace import Trace
from cukiln_worker.driver.call_cache import CallCache
from cukiln_worker.driver.call_socket import Caller, CallerLeftError, Invocation
from cukiln_worker.driver.host.effects import UnrepeatableError
from cukiln_worker.driver.host.results import TIMESTAMP_REASON, HostResults
from cukiln_worker.driver.host.work import Work
from cukiln_worker.driver.journal import note_result
from cukiln_worker.driver.needs import MissingInput, Needs
from cukiln_worker.driver.relay import StepRequest
from cukiln_worker.driver.run import Run
from cukiln_worker.driver.tracker import Call
from cukiln_worker.jobs.capacity import COMPILE


class HostCalls:
    def __init__(self, run: Run, cache: CallCache) -> None:
        self._run, self._job, self._results = run, run.job, HostResults(run, cache)
        self._needs = Needs(run.job, run.snapshot.folder)
        self._recent = defaultdict[str, deque[float]](lambda: deque(maxlen=32))
        """What the latest compiles of each language took."""

    def answer(self, caller: Caller, invocation: Invocation) -> None:
        run = self._run
        parsed = gcc.parse(
            invocation.program, invocation.arguments, invocation.folder, run.snapshot.text_of
        )
        if not parsed.is_work or self._uses_a_pipe(parsed):
            caller.pass_through()
            return
        work = Work.of(self._job.action, invocation, parsed, self._needs.environment(invocation))
        if self._may_split(work) and (parts := parts_of(parsed)):
            caller.run_in_parts(parts, parsed.absolute(work.target))
            return
        name = parsed.absolute(work.target) + (" -E" if parsed.only_preprocesses else "")
        compiles = 0 if parsed.only_preprocesses else len(parsed.sources)
        with run.journal.noting(work.noted) as noted, run.tracker.call(name, compiles) as call:
            stored = self._results.look_up(work, call)
            if is_reused := bool(stored and run.deliver(caller, stored)):
                result, noted.place = stored, "reused"
            else:
                result = self._as_a_step(caller, work, call) or self._in_place(caller, work, call)
            if result:
                note_result(noted, result)
            if result and result.succeeded:
                timed = run.timed(result, parsed.absolute("".join(parsed.sources[:1])))
                timed.action, timed.key = work.action, work.key
                call.succeeded(result, timed, is_reused=is_reused)
                self._recent[work.language].append(result.seconds)

    def _may_split(self, work: Work) -> bool:
        """A build without the cache runs the call as it is, so that it can check the parts."""
        parsed = work.parsed
        has_response_file = tuple(parsed.words) != work.invocation.arguments
        if not (parsed.links and self._job.lease.reads_cache) or work.plain or has_response_file:
            return False
        home = posixpath.dirname(parsed.absolute(work.target))
        place = self._job.workspace.locate(home)
        with suppress(OSError):
            if place and place.is_dir() and f"{home}/".startswith(f"{SOURCES}/"):
                return bool(place.stat().st_mode & stat.S_IWUSR)
        return False

    def _uses_a_pipe(self, parsed: gcc.HostCall) -> bool:
        """It must not wait for a slot, which the call at the pipe's other end may hold."""
        named = map(parsed.absolute, filter(None, (*parsed.sources, parsed.output)))
        with suppress(OSError):
            return any(
                place and place.is_fifo() for place in map(self._job.workspace.locate, named)
            )
        return False

    def _expected_seconds(self, work: Work, call: Call) -> float:
        if call.last:
            return call.last.seconds
        if recent := list(self._recent[work.language]):
            return statistics.fmean(recent)
        return 0 if work.language in ("", ".c", ".s", ".S") else LONG_SECONDS

    def _is_worth_a_step(self, work: Work, call: Call) -> bool:
        run, parsed, capacity = self._run, work.parsed, self._job.share.capacity
        # A step finds its compiler by its name alone.
        is_named = posixpath.basename(work.invocation.name) == work.invocation.name
        can_go = (
            not (work.plain or parsed.links or parsed.only_preprocesses or parsed.is_native)
            and parsed.absolute(work.target).startswith(f"{SOURCES}/")
            and (not is_named or "PATH" in work.variables)
            and run.tracker.has_room_for_steps
        )
        if not can_go or self._expected_seconds(work, call) < LONG_SECONDS:
            return False
        has_other_workers = run.tracker.slots > capacity.slots[COMPILE]
        is_crowded = has_other_workers and not capacity.has_room_in_place(_memory(call))
        return is_crowded or bool(run.looks_ahead and call.last and call.name not in run.urgent)

    def _as_a_step(self, caller: Caller, work: Work, call: Call) -> Result | None:
        """None if the call is to run in place."""
        run, invocation = self._run, work.invocation
        if not self._is_worth_a_step(work, call):
            return None
        label = run.tracker.new_label(work.target)

        def step_on(tree: str) -> Step:
            given = {"environment": self._needs.variables_for_host(invocation)}
            action = work.action.changed(tree=tree, parted=self._needs.parted, **given)
            return work.step(label, action).model_copy(update={"why": work.why})

        named = {*map(posixpath.basename, work.parsed.inputs), *self._needs.file_names.copy()}
        step, result, _ = run.relay.run(StepRequest(step_on, named, invocation.mapped))
        with run.snapshot.lock:
            missing = self._needs.missing_input(step.action, invocation, result)
            if not missing and self._results.step_may_use_timestamp(result):
                missing = MissingInput(TIMESTAMP_REASON)
        if missing or not result.reach or not result.has_streams:
            reason = missing.reason if missing else "its step returned an incomplete result"
            run.withdraw(step, result, "in place", reason)
            return None
        run.step_reads.note(result)
        work.noted.place, work.noted.label = "step", label
        if not result.succeeded:
            run.note_failure()
        elif self._job.lease.writes_cache:
            with suppress(BlobLostError, UnrepeatableError):
                self._results.remember_step(work, result)
        return result if run.deliver(caller, result) else None

    def _in_place(self, caller: Caller, work: Work, call: Call) -> Result:
        run, job = self._run, self._job
        is_kept = job.lease.writes_cache and not work.plain
        # Starting the longest call first helps only when the tool runs far ahead.
        expected = self._expected_seconds(work, call) if run.looks_ahead else 0
        with run.files.noting_changes() as changed:
            with job.share.capacity.slot_in_place(expected, _memory(call), self._is_wanted):
                if not self._is_wanted():
                    raise CallerLeftError
                with run.snapshot.lock:
                    run.snapshot.refresh()
                    changed.clear()
                started, work.noted.started_at = time.monotonic(), time.time()
                report = caller.run_in_place(is_traced=is_kept or run.looks_ahead)
                seconds = round(time.monotonic() - started, 3)
            log = report.streams.log[: job.limits.log_bytes]
            result = Result(
                exit_status=report.exit_status,
                log=job.blobs.put(log).digest if log else None,
                stdout_bytes=len(report.streams.stdout),
                seconds=seconds,
                peak_memory=report.peak_memory,
                usage=Usage(cpu_seconds=report.cpu_seconds),
            )
            work.noted.place, work.noted.label = "in-place", None
            trace = None if report.trace is None else Trace.recorded(report.trace)
            if trace:
                self._results.note_reads(work, trace, changed)
            if not result.succeeded:
                run.note_failure()
            elif is_kept:
                try:
                    if trace is None or log != report.streams.log:
                        raise UnrepeatableError("its output or its trace was too large")
                    result = self._results.remember_run(work, result, trace, changed)
                except UnrepeatableError as error:
                    work.plain = str(error).encode(errors="backslashreplace").decode()
        if (
            result.succeeded
            and not work.parsed.only_preprocesses
            and run.tracker.has_room_for_steps
        ):
            action = work.action.changed(tree=job.action.tree)
            step = work.step(run.tracker.new_label(work.target), action)
            work.noted.label = step.name
            reason = work.why
            if work.plain and work.plain != reason:
                reason += f" (not cached, as {work.plain})"
            # Its messages are in the driver's log already.
            shown = result.model_copy(update={"log": None, "stdout_bytes": None, "reads": None})
            run.in_place.append(InPlace(step=step, result=shown, why=reason))
        caller.release()
        return result

    def _is_wanted(self) -> bool:
        return not self._run.over.is_set()


def _memory(call: Call) -> int:
    return expected_memory(call.last.peak_memory if call.last else None)
