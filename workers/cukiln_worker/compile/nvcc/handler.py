"""Runs an nvcc command: phase by phase, else as one traced run, else as plain nvcc."""

import logging
import posixpath
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from cukiln.core.actions.action import Action, Result
from cukiln.core.actions.nvcc_call import call_of
from cukiln.core.compilers import nvcc
from cukiln.core.compilers.nvcc_caching import can_replay, why_plain
from cukiln.core.compilers.shortcuts import MUTATION_TESTED, Shortcut
from cukiln.core.problems import CukilnError
from cukiln.core.sandbox import TOOLCHAIN
from cukiln_worker.compile.nvcc import shortcuts
from cukiln_worker.compile.nvcc.diversion import diversions, may_share_sources
from cukiln_worker.compile.nvcc.dryrun import Dryrun, NotUnderstoodError, parse_dryrun
from cukiln_worker.compile.nvcc.replay import Replay, StaleLinesError
from cukiln_worker.compile.nvcc.runner import PhaseFailedError, Runner
from cukiln_worker.compile.streams import run_capturing
from cukiln_worker.compile.trace import Trace, traced
from cukiln_worker.compile.whole_command import (
    compile_result,
    reads_of,
    run_plainly,
    run_traced,
    wants_reads,
    was_killed,
)
from cukiln_worker.executors.base import Exit, Session
from cukiln_worker.jobs.job import Job, Meter
from cukiln_worker.jobs.sandbox import open_sandbox

log = logging.getLogger(__name__)


class _ReplayFailedError(Exception):
    """A replayed phase failed, and only nvcc itself can say whether the command does."""


def run_nvcc(job: Job) -> Result:
    call = _read_call(job)
    if reason := why_plain(call):
        return run_plainly(job, reason)
    if not can_replay(call, job.action.environment):
        return _traced(job, call)
    try:
        with suppress(StaleLinesError):
            return _replayed(job, call)
        return _replayed(job, call, without=MUTATION_TESTED)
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
    return call_of(job.action, job.blobs.tree, job.blobs.get)


def _source(call: nvcc.NvccCall) -> str:
    return "".join(call.inputs[:1])


def _options_files(call: nvcc.NvccCall) -> list[str]:
    return [
        call.absolute(path) for each in call.options.get("optf", ()) for path in each.split(",")
    ]


def _traced(job: Job, call: nvcc.NvccCall) -> Result:
    return run_traced(job, _source(call), _options_files(call))


@contextmanager
def _opened(
    job: Job, call: nvcc.NvccCall, without: Collection[Shortcut] = ()
) -> Iterator[tuple[Replay, Dryrun, Trace]]:
    """On the sources that jobs share, or else on a copy of its own."""
    action = job.action

    def replay(session: Session, dryrun: Dryrun, seen: Trace, diverted: dict[str, str]) -> Replay:
        allowed = shortcuts.allowed(job.settings, dryrun).difference(without)
        runner = Runner(job, session, dryrun.environment, seen, allowed, diverted)
        return Replay(job, runner, dryrun, call.options, partial(_study, job))

    if may_share_sources(call.options):
        with open_sandbox(job, only_reads_sources=True) as session:
            seen, dryrun = Trace.started(job), _list_phases(job, session, call)
            diverted = diversions(dryrun, job.blobs.tree(action.tree), action.folder)
            if diverted is not None:
                job.workspace.diverted = {
                    posixpath.normpath(call.absolute(path)): diverted[path] for path in diverted
                }
                yield replay(session, dryrun, seen, diverted), dryrun, seen
                return
    with open_sandbox(job) as session:
        seen, dryrun = Trace.started(job), _list_phases(job, session, call)
        yield replay(session, dryrun, seen, {}), dryrun, seen


def _list_phases(job: Job, session: Session, call: nvcc.NvccCall) -> Dryrun:
    # With --threads and several archs, --dryrun dies looking for what its phases have printed.
    asking = replace(job.command, argv=["nvcc", "--dryrun", *call.without("t")])
    answered, listing = run_capturing(job, session, traced(asking))
    if answered.status or listing.stdout:
        raise NotUnderstoodError("nvcc does not list its phases")
    return parse_dryrun(listing.stderr.decode(errors="surrogateescape"))


def _study(job: Job, earlier: Action) -> None:
    """Takes the fingerprints of an earlier compile, if its tree and its results are still there."""
    same = ("kind", "toolchain", "sandbox", "paths", "environment", "folder")
    if any(getattr(earlier, name) != getattr(job.action, name) for name in same):
        return
    with (
        job.workspaces.borrow() as workspace,
        suppress(CukilnError, NotUnderstoodError, PhaseFailedError, KeyError, FileNotFoundError),
    ):
        job = replace(
            job, lease=replace(job.lease, action=earlier), borrowed=workspace, meter=Meter()
        )
        call = _read_call(job)
        if not why_plain(call) and can_replay(call, earlier.environment):
            with _opened(job, call) as (replay, _, _):
                replay.study()


def _replayed(job: Job, call: nvcc.NvccCall, without: Collection[Shortcut] = ()) -> Result:
    with _opened(job, call, without) as (replay, dryrun, seen):
        ended = Exit(0)
        try:
            replay.run()
        except PhaseFailedError as failure:
            ended = failure.ended
            if not (ended.stopped or was_killed(job, ended) or replay.failed_as_nvcc_would()):
                raise _ReplayFailedError(dryrun.describe_failure()) from failure
        except (KeyError, FileNotFoundError, IsADirectoryError) as error:
            raise _ReplayFailedError(f"a phase's file was missing: {error}") from error
    result = compile_result(job, ended, dryrun.printed(), seen).resting_on(replay.likenesses)
    paths = {*seen.paths(), *_options_files(call)}
    if not result.succeeded:
        is_known = wants_reads(job, result) and not seen.blind_spot()
        reads = reads_of(job, _source(call), result, paths) if is_known else None
        return result.model_copy(update={"reads": reads})
    # If a header was included but the trace has no open of it, the tracer missed a compiler.
    opened = {*call.inputs, *(p for p in replay.entered() if not p.startswith(TOOLCHAIN))}
    is_traced = set(map(posixpath.basename, opened)) <= set(map(posixpath.basename, paths))
    is_traced = is_traced and not seen.blind_spot()
    found = {
        "compiled": replay.compiled_archs(),
        "shortcuts": replay.shortcuts,
        "step_keys": tuple(replay.keys),
        "reads": reads_of(job, _source(call), result, paths) if is_traced else None,
    }
    return result.model_copy(update=found)
