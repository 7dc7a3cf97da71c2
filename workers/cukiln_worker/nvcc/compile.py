"""Handles a compile: by nvcc's steps where the command is understood, else as plain nvcc."""

import posixpath
from dataclasses import replace

from cukiln.app.caches import compile_cache
from cukiln.core.action import Result
from cukiln.core.reads import observe_all
from cukiln.core.recipe.paths import links_of
from cukiln.core.sandbox import SOURCES, TOOLCHAIN
from cukiln_worker.executors.base import Exit
from cukiln_worker.job import Job
from cukiln_worker.nvcc.dryrun import Dryrun, parse_dryrun
from cukiln_worker.nvcc.options import (
    NotUnderstoodError,
    is_in_toolchain,
    understand,
    without_threads,
)
from cukiln_worker.nvcc.replay import Replay
from cukiln_worker.nvcc.runner import Runner, StepFailedError


def run_compile(job: Job) -> Result:
    reason = None
    if job.lease.reads_cache:
        try:
            return _by_steps(job)
        except NotUnderstoodError as error:
            reason = str(error)
    with job.sandbox() as session:
        ended = session.run(job.command, job.log.write)
    return job.result(ended).model_copy(update={"plain": reason})


def _by_steps(job: Job) -> Result:
    action, blobs = job.action, job.service.blobs
    tree, seen = blobs.tree(action.tree), set[str]()

    def read_options(name: str) -> str:
        path = posixpath.join(action.folder, name)
        entry = tree.file_at(path.removeprefix(f"{SOURCES}/")) if path.startswith(SOURCES) else None
        if entry is None:
            raise NotUnderstoodError(f"the options file {name} is not among the sources")
        seen.add(path)
        return blobs.get(entry.content).decode(errors="replace")

    if not all(map(is_in_toolchain, links_of(action.paths).values())):
        raise NotUnderstoodError("a mapped path may lead to the sources")
    options = understand(action.argv, action.environment, read_options)
    with job.sandbox() as session:
        said = bytearray()
        asking = replace(job.command, argv=["nvcc", "--dryrun", *without_threads(action.argv[1:])])
        if session.run(asking, said.extend).status:
            raise NotUnderstoodError("nvcc refuses the command")
        dryrun = parse_dryrun(said.decode(errors="surrogateescape"))
        runner = Runner(job, session, dryrun.environment)
        replay, ended = Replay(job, runner, dryrun, options), Exit(0)
        try:
            replay.run()
        except StepFailedError as failure:
            ended = failure.ended
        except (KeyError, FileNotFoundError, IsADirectoryError) as error:
            raise NotUnderstoodError(
                f"a step's file is not where it was expected: {error}"
            ) from error
    _write_log(job, dryrun)
    result = job.result(ended)
    if not result.succeeded:
        return result
    source, traced = runner.absolute(options[""][0]), runner.traced()
    seen |= traced | replay.named | {action.folder}
    seen |= {posixpath.dirname(path) for path in result.outputs}
    # A compiler that the tracer cannot see into shows as headers that nobody opened.
    opened = {source, *(path for path in replay.entered() if not path.startswith(TOOLCHAIN))}
    is_traced = set(map(posixpath.basename, opened)) <= set(map(posixpath.basename, traced))
    observed = observe_all(tree, seen) if is_traced else None
    stem = posixpath.basename(source).partition(".")[0]
    found = {
        "compiled": replay.compiled_archs(),
        "step_keys": tuple(replay.keys),
        "reads": observed and compile_cache.store_reads(blobs, observed, stem),
    }
    return result.model_copy(update=found)


def _write_log(job: Job, dryrun: Dryrun) -> None:
    """In nvcc's order, whatever order the steps ran in, and up to the first that failed."""
    job.log.write(dryrun.warnings.encode(errors="surrogateescape"))
    for call in dryrun.calls:
        job.log.write(call.said)
        if call.status:
            return
