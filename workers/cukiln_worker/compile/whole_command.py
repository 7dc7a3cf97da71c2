"""Runs any compiler's command as it is, with or without a trace of what it reads."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from cukiln.core.actions.action import Result
from cukiln.core.actions.reads import Reads, observe_all
from cukiln.core.digest import canonical_json
from cukiln_worker.compile.reach import reach_of
from cukiln_worker.compile.streams import Streams, run_capturing
from cukiln_worker.compile.trace import Trace, traced
from cukiln_worker.executors.base import KILLED, Exit
from cukiln_worker.jobs.job import Job
from cukiln_worker.jobs.results import result_with_outputs
from cukiln_worker.jobs.sandbox import open_sandbox

_KILLED_MESSAGE = re.compile(rb"died due to signal 9|Killed signal terminated program")


def run_plainly(job: Job, reason: str | None = None) -> Result:
    """The result serves only the same tree again. `reason` tells the user why."""
    with open_sandbox(job) as session:
        seen = Trace.started(job) if job.action.is_checked_call else None
        ended, streams = run_capturing(job, session, traced(job.command) if seen else job.command)
    return compile_result(job, ended, streams, seen).model_copy(update={"plain": reason})


def run_traced(job: Job, source: str, named: Iterable[str] = ()) -> Result:
    """Records the paths that it looks at. `source` is its first input, if it has one.

    `named` are absolute paths that count as read whether or not the trace shows them.
    """
    with open_sandbox(job) as session:
        seen = Trace.started(job)
        ended, streams = run_capturing(job, session, traced(job.command))
    result = compile_result(job, ended, streams, seen)
    if not wants_reads(job, result):
        return result
    reason = seen.blind_spot()
    reads = None if reason else reads_of(job, source, result, {*seen.paths(), *named})
    if reads is None:
        reason = reason or "it looked at a path that leaves the sources through a link or `..`"
    return result.model_copy(update={"reads": reads, "plain": reason})


def run_host_compile(job: Job) -> Result:
    """For a driver's call of gcc or clang. The driver's worker caches the result."""
    return run_traced(job, job.action.argv[-1])


def compile_result(job: Job, ended: Exit, streams: Streams, seen: Trace | None) -> Result:
    job.log.write(streams.log)
    if not ended.stopped and was_killed(job, ended):
        ended = replace(ended, stopped="memory")
    # A build system sees what a failed call left, such as the files of --keep.
    result = result_with_outputs(job, ended, after_failure=not job.action.outputs)
    is_whole = len(streams.log) <= job.limits.log_bytes
    found: dict[str, object] = {"stdout_bytes": len(streams.stdout) if is_whole else None}
    if seen and job.action.is_checked_call and not ended.stopped:
        found["reach"] = job.blobs.put(reach_of(job, seen, result).encode()).digest
    return result.model_copy(update=found)


def wants_reads(job: Job, result: Result) -> bool:
    """A driver goes on after a probe has failed, and is keyed on what that read too."""
    return result.succeeded or (job.action.is_checked_call and result.problem is None)


def was_killed(job: Job, ended: Exit) -> bool:
    """As the kernel kills a compiler when the machine, not the sandbox, is out of memory."""
    return ended.status == KILLED or bool(
        ended.status and _KILLED_MESSAGE.search(job.log.content())
    )


def reads_of(job: Job, source: str, result: Result, paths: Iterable[str]) -> Reads | None:
    """None if one of the paths cannot be followed in the tree."""
    looked_at = {*paths, job.action.folder, *map(posixpath.dirname, result.outputs)}
    if not (observed := observe_all(job.blobs.tree(job.action.tree), looked_at)):
        return None
    return stored_reads(job, source, observed)


def stored_reads(job: Job, source: str, observed: Mapping[str, str]) -> Reads:
    stem = posixpath.basename(source).partition(".")[0]
    own = {path: seen for path, seen in observed.items() if stem in path.rpartition("/")[2]}
    common = {path: seen for path, seen in observed.items() if path not in own}
    return Reads(own=own, common=job.blobs.put(canonical_json(common)).digest)
