"""Handles a compile: by nvcc's phases, else as one traced run, else as plain nvcc."""

import logging
import posixpath
import re
import signal
from collections.abc import Iterable
from dataclasses import replace

from cukiln.core.actions.action import Result
from cukiln.core.actions.reads import Reads, observe_all
from cukiln.core.compilers import nvcc
from cukiln.core.compilers.nvcc_caching import can_replay, is_fixed, why_plain
from cukiln.core.digest import canonical_json
from cukiln.core.recipe.paths import links_of
from cukiln.core.sandbox import SOURCES, TOOLCHAIN
from cukiln_worker.compile import trace
from cukiln_worker.compile.dryrun import NotUnderstoodError, parse_dryrun
from cukiln_worker.compile.replay import Replay
from cukiln_worker.compile.runner import PhaseFailedError, Runner
from cukiln_worker.compile.streams import Streams, run_apart
from cukiln_worker.executors.base import Exit
from cukiln_worker.jobs.job import Job
from cukiln_worker.jobs.results import result_with_outputs
from cukiln_worker.jobs.sandbox import open_sandbox
from cukiln_worker.roots.root import TRACER

_KILLED = 128 + signal.SIGKILL
_KILLED_MESSAGE = re.compile(rb"died due to signal 9|Killed signal terminated program")
log = logging.getLogger(__name__)


class _ReplayFailedError(Exception):
    """A replayed phase failed, and only nvcc itself can say whether the command does."""


def run_compile(job: Job) -> Result:
    if not job.lease.reads_cache:
        return _plainly(job)
    call, environment = _read_call(job), job.action.environment
    if reason := _why_plain(job, call):
        return _plainly(job).model_copy(update={"plain": reason})
    if not can_replay(call, environment):
        return _traced(job, call)
    try:
        return _replayed(job, call)
    except NotUnderstoodError as error:
        log.info("%s is not replayed: %s", job.lease.step, error)
        return _traced(job, call)
    except _ReplayFailedError as failure:
        result = _traced(job, call)
        if not result.succeeded:
            return result
        log.error("cukiln's fault: nvcc built %s, but in the replay %s", job.lease.step, failure)
        return result.model_copy(update={"replay_fault": str(failure)})


def _read_call(job: Job) -> nvcc.NvccCall:
    action, blobs = job.action, job.blobs

    def read(path: str) -> str | None:
        inside = path.removeprefix(f"{SOURCES}/")
        entry = blobs.tree(action.tree).file_at(inside) if inside != path else None
        if entry is None or entry.size > nvcc.MOST_OPTIONS_BYTES:
            return None
        return blobs.get(entry.content).decode(errors="replace")

    words = nvcc.with_added_flags(action.argv[1:], action.environment)
    return nvcc.parse(words, action.folder, read)


def _why_plain(job: Job, call: nvcc.NvccCall) -> str | None:
    if job.action.argv[0] != "nvcc":
        return f"the program is {job.action.argv[0]}"
    for path, target in links_of(job.action.paths).items():
        if not is_fixed(target):
            return f"[paths] maps {path} to {target}, where the build may write"
    return why_plain(call, job.action.environment)


def _plainly(job: Job) -> Result:
    with open_sandbox(job) as session:
        ended, streams = run_apart(job, session, job.command)
    return _result(job, ended, streams)


def _traced(job: Job, call: nvcc.NvccCall) -> Result:
    tracing = {"LD_PRELOAD": TRACER, "CUKILN_TRACE": trace.FILE}
    # Through env, so that the trace also shows which nvcc the PATH leads to.
    argv = ["/usr/bin/env", *job.action.argv]
    command = replace(job.command, argv=argv, environment=job.action.environment | tracing)
    with open_sandbox(job) as session:
        seen = trace.Trace(job)
        ended, streams = run_apart(job, session, command)
    result = _result(job, ended, streams)
    if not result.succeeded:
        return result
    reason = seen.blind_spot()
    reads = None if reason else _reads(job, call, result, seen.paths())
    if reads is None:
        reason = reason or "it looked at a path that leaves the sources through a link or `..`"
    return result.model_copy(update={"reads": reads, "plain": reason})


def _replayed(job: Job, call: nvcc.NvccCall) -> Result:
    # With --threads and several archs, --dryrun dies looking for what its phases have printed.
    asking = replace(job.command, argv=["nvcc", "--dryrun", *call.without("t")])
    with open_sandbox(job) as session:
        answered, listing = run_apart(job, session, asking)
        if answered.status or listing.stdout:
            raise NotUnderstoodError("nvcc does not list its phases")
        dryrun = parse_dryrun(listing.stderr.decode(errors="surrogateescape"))
        seen = trace.Trace(job)
        replay = Replay(job, Runner(job, session, dryrun.environment), dryrun, call.options)
        ended = Exit(0)
        try:
            replay.run()
        except PhaseFailedError as failure:
            ended = failure.ended
            if not (ended.stopped or _was_killed(job, ended) or replay.failed_as_nvcc_would()):
                raise _ReplayFailedError(dryrun.describe_failure()) from failure
        except (KeyError, FileNotFoundError, IsADirectoryError) as error:
            raise _ReplayFailedError(f"a phase's file was missing: {error}") from error
    result = _result(job, ended, dryrun.printed())
    if not result.succeeded:
        return result
    paths = seen.paths()
    # A compiler that the tracer cannot see into shows as headers that nobody opened.
    opened = {*call.inputs, *(p for p in replay.entered() if not p.startswith(TOOLCHAIN))}
    is_traced = set(map(posixpath.basename, opened)) <= set(map(posixpath.basename, paths))
    is_traced = is_traced and not seen.blind_spot()
    found = {
        "compiled": replay.compiled_archs(),
        "step_keys": tuple(replay.keys),
        "reads": _reads(job, call, result, paths | replay.named) if is_traced else None,
    }
    return result.model_copy(update=found)


def _result(job: Job, ended: Exit, streams: Streams) -> Result:
    job.log.write(streams.log)
    if not ended.stopped and _was_killed(job, ended):
        ended = replace(ended, stopped="memory")
    # A build system sees what a failed call left, such as the files of --keep.
    result = result_with_outputs(job, ended, after_failure=not job.action.outputs)
    is_whole = len(streams.log) <= job.limits.log_bytes
    return result.model_copy(update={"stdout_bytes": len(streams.stdout) if is_whole else None})


def _was_killed(job: Job, ended: Exit) -> bool:
    """As the kernel kills a compiler when the machine, not the sandbox, is out of memory."""
    return ended.status == _KILLED or bool(
        ended.status and _KILLED_MESSAGE.search(job.log.content())
    )


def _reads(job: Job, call: nvcc.NvccCall, result: Result, paths: Iterable[str]) -> Reads | None:
    """None if one of the paths cannot be followed in the tree."""
    blobs = job.blobs
    options_files = (path for value in call.options.get("optf", ()) for path in value.split(","))
    seen = {*paths, call.folder, *map(call.absolute, options_files)}
    seen |= {posixpath.dirname(path) for path in result.outputs}
    observed = observe_all(blobs.tree(job.action.tree), seen)
    stem = posixpath.basename("".join(call.inputs[:1])).partition(".")[0]
    if not observed:
        return None
    own = {path: seen for path, seen in observed.items() if stem in path.rpartition("/")[2]}
    common = {path: seen for path, seen in observed.items() if path not in own}
    return Reads(own=own, common=blobs.put(canonical_json(common)).digest)
