"""Looks up and stores the results of host calls, by what each saw."""

from contextlib import suppress

from cukiln.core.actions import why
from cukiln.core.actions.action import Result
from cukiln.core.actions.reads import observed_by, reached
from cukiln.core.drivers.reach import Reach
from cukiln.core.limits import MIB
from cukiln.core.sandbox import SOURCES
from cukiln.store.blobs import BlobLostError
from cukiln_worker.compile.trace import Trace
from cukiln_worker.compile.whole_command import stored_reads
from cukiln_worker.driver.call_cache import CallCache
from cukiln_worker.driver.host import dependencies
from cukiln_worker.driver.host.effects import EffectsReader, UnrepeatableError
from cukiln_worker.driver.host.work import Work
from cukiln_worker.driver.run import Run
from cukiln_worker.driver.tracker import Call

TIMESTAMP_REASON = "__TIMESTAMP__ may give the date of a file that the build made"
_RESTORED_PER_SECOND = 500 * MIB
"""A link that is faster than this is not worth storing."""


class HostResults:
    def __init__(self, run: Run, cache: CallCache) -> None:
        self._run, self._job, self._cache = run, run.job, cache
        self._dependencies = dependencies.Dependencies(run)
        self._effects_reader = EffectsReader(run.files, self._dependencies, run.job.action.paths)

    def look_up(self, work: Work, call: Call) -> Result | None:
        """Where there is no result, it says why in `work`."""
        run, changes = self._run, list[str]()
        entries = [] if work.plain else self._cache.look_up(work.key)
        with run.snapshot.lock:
            run.snapshot.refresh(work.invocation.mapped)
        for result in entries:
            with suppress(BlobLostError):
                # An entry that has no reads gets an answer that never matches.
                seen = (
                    observed_by(self._job.blobs.get, result.reads) if result.reads else {"/": "?"}
                )
                with run.snapshot.lock:
                    found = self._dependencies.changes(seen, work.variables)
                    if (first := next(found, None)) is None:
                        run.opened.note([reached(*each) for each in seen.items() if each[1]])
                        run.early_reads.note(seen if work.parsed.sources else {})
                        # Shown only if the result then cannot be delivered.
                        work.why = why.LOST
                        return result
                    changes = changes or [first, *found]
        if not self._job.lease.reads_cache:
            changes = ["the request asked for no cache"]
        elif not changes and call.last and call.last.action:
            changes = why.changed_command(call.last.action, work.action)
            changes = changes or [work.plain or "no result of it was stored"]
        work.why = why.in_a_line(changes) or "first run"
        return None

    def step_may_use_timestamp(self, result: Result) -> bool:
        """On another worker, every file has the date of the sources. Hold the snapshot's lock."""
        with suppress(BlobLostError):
            seen = observed_by(self._job.blobs.get, result.reads) if result.reads else {}
            return self._dependencies.may_use_timestamp(seen)
        return True

    def remember_step(self, work: Work, result: Result) -> None:
        if not (result.reads and result.reach):
            return
        blobs = self._job.blobs
        reach = Reach.model_validate_json(blobs.get(result.reach))
        made = {path.removeprefix(f"{SOURCES}/") for path in result.outputs}
        seen = {
            p: found for p, found in observed_by(blobs.get, result.reads).items() if p not in made
        }
        questions = {*dependencies.variable_questions(reach.variables), *reach.scratch}
        questions |= {
            *map(dependencies.twins_question, reach.twins),
            *(dependencies.OUTPUT + p for p in made),
        }
        with self._run.snapshot.lock:
            seen |= self._effects_reader.answers(questions, work.variables)
        reads = stored_reads(self._job, work.target, seen)
        self._cache.remember(work.key, result.model_copy(update={"reads": reads, "reach": None}))

    def remember_run(
        self, work: Work, result: Result, trace: Trace, changed: dict[str, int]
    ) -> Result:
        """For a call that has succeeded in place. Adds its reads, or raises UnrepeatableError."""
        snapshot, parsed = self._run.snapshot, work.parsed
        with snapshot.lock:
            snapshot.refresh(work.invocation.mapped)
            seen, made = self._effects_reader.effects(trace, changed, parsed.folder, work.variables)
            if parsed.sources and self._dependencies.may_use_timestamp(seen):
                raise UnrepeatableError(TIMESTAMP_REASON)
            if parsed.is_native:
                seen |= self._effects_reader.answers([dependencies.PROCESSOR], work.variables)
            size = sum(snapshot.folder.present[path].size for path in made)
            if not parsed.sources and size > result.seconds * _RESTORED_PER_SECOND:
                raise UnrepeatableError("linking it is as fast as restoring it")
            outputs = {f"{SOURCES}/{path}": snapshot.entry(path) for path in made}
        # The tracer would be blind in a compiler that it could not enter.
        if not trace.paths() or not all(outputs.values()):
            raise UnrepeatableError("it left no trace, or an output cannot be stored")
        result = result.model_copy(update={"reads": stored_reads(self._job, work.target, seen)})
        self._cache.remember(work.key, result.model_copy(update={"outputs": outputs}))
        return result

    def note_reads(self, work: Work, trace: Trace, changed: dict[str, int]) -> None:
        """For a call that has run in place, whatever came of it."""
        run = self._run
        if run.early_reads.is_on and work.parsed.sources:
            with run.snapshot.lock:
                run.snapshot.refresh(work.invocation.mapped)
                run.early_reads.note(self._effects_reader.observed(trace, changed))
