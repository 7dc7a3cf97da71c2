"""Runs a driver action: the project's own build, with the shim as its nvcc."""

import posixpath
from contextlib import closing
from dataclasses import replace

from cukiln.core import sandbox
from cukiln.core.actions.action import Result
from cukiln.core.compilers import nvcc
from cukiln.core.drivers.reach import LAUNCHERS
from cukiln.core.drivers.record import RECORD, Compile, DriverRecord
from cukiln.core.sources.tree import Entry
from cukiln_worker.driver.built_archs import built_archs
from cukiln_worker.driver.live_folder import LiveFolder
from cukiln_worker.driver.products import age_old_binaries, choose_artifacts, named_artifacts
from cukiln_worker.driver.relay import Relay
from cukiln_worker.driver.replaced_files import replaced_file_warnings
from cukiln_worker.driver.shim_socket import SHIM_SOURCE, listening
from cukiln_worker.driver.snapshot import OutputLimitError, Snapshot
from cukiln_worker.driver.unstable_options import find_unstable_options
from cukiln_worker.executors.base import Command
from cukiln_worker.jobs.job import Job
from cukiln_worker.jobs.outputs import BadOutputError
from cukiln_worker.jobs.results import bare_result
from cukiln_worker.jobs.sandbox import install_toolchain, open_sandbox
from cukiln_worker.jobs.shipped import distrust_shipped_files

_SPARE_CALLS = 2
"""Calls beyond the fleet's slots, so that a slot never waits for the next."""
_MOST_JOBS = 128
_NO_NETWORK = {
    **dict.fromkeys(("http_proxy", "https_proxy"), f"http://{sandbox.NO_PROXY}"),
    "no_proxy": f"localhost,127.0.0.1,::1,{sandbox.HOSTNAME}",
}


def run_driver(job: Job) -> Result:
    blobs = job.blobs
    tree = blobs.tree(job.action.tree)
    with open_sandbox(job, install_toolchain(job, job.lock, SHIM_SOURCE, LAUNCHERS)) as session:
        root = job.workspace.root
        age_old_binaries(root / "src", tree, job.action)
        distrust_shipped_files(job)
        with closing(LiveFolder(root / "src")) as folder:
            snapshot = Snapshot(
                folder,
                tree,
                blobs,
                job.limits.output_bytes,
                is_checked=job.action.traits.checks_calls,
            )
            relay = Relay(job, snapshot)
            try:
                with relay.running(), listening(root / "tmp", blobs, relay.answer):
                    ended = session.run(_command(job), job.log.write)
            except OutputLimitError:
                ended = replace(ended, stopped="output")
    result = bare_result(job, ended)
    if not result.succeeded and ended.stopped not in ("output", "cancelled"):
        result = _with_named_files(result, job, snapshot)
    if not result.succeeded:
        return result
    try:
        return result.model_copy(update=_outputs(job, snapshot, relay))
    except BadOutputError as error:
        result = _with_named_files(result, job, snapshot)
        return result.model_copy(update={"problem": error.problem()})


def _with_named_files(result: Result, job: Job, snapshot: Snapshot) -> Result:
    """A failed build still publishes what its recipe names, since a log there may say why."""
    named = named_artifacts(snapshot, job.action.outputs, job.action.folder)
    fields = {"outputs": named.files, "links": named.links, "warnings": named.warnings}
    return result.model_copy(update=fields)


def _command(job: Job) -> Command:
    """How many commands run at once depends on the fleet, so it is no part of the action."""
    slots = job.coordinator.fleet_slots()
    most = min(_MOST_JOBS, max(1, job.limits.processes // 8))
    jobs = job.action.environment.get("MAX_JOBS") or str(min(slots + _SPARE_CALLS, most))
    parallel = {"MAX_JOBS": jobs, "CMAKE_BUILD_PARALLEL_LEVEL": jobs, "MAKEFLAGS": f"-j{jobs}"}
    return replace(job.command, environment=_NO_NETWORK | parallel | job.action.environment)


def _outputs(job: Job, snapshot: Snapshot, relay: Relay) -> dict[str, object]:
    """The fields of a successful result."""
    blobs, prefix = job.blobs, f"{sandbox.SOURCES}/"
    compiles = [one for one in relay.compiles if one.result.succeeded]
    kept = {path.removeprefix(prefix) for one in compiles for path in _kept_files(one)}
    artifacts = choose_artifacts(snapshot, job.action.outputs, job.action.folder, kept)
    archs = built_archs(blobs, artifacts.files, compiles)
    record = DriverRecord(
        compiles=sorted(compiles, key=lambda one: one.step.name),
        macros=sorted(relay.macros),
        archs=sorted(archs),
    )
    stored = Entry("file", *blobs.put(record.model_dump_json(exclude_defaults=True).encode()))
    outputs = artifacts.files | {RECORD: stored}
    log, sources = job.log.content(), blobs.tree(job.action.tree)
    return {
        "outputs": outputs,
        "links": artifacts.links,
        "warnings": artifacts.warnings + replaced_file_warnings(log, sources, snapshot),
        "unstable": find_unstable_options(log, snapshot, compiles),
    }


def _kept_files(one: Compile) -> list[str]:
    """What a call left beside the output that it named, as --keep does."""
    action = one.step.action
    output = nvcc.parse(action.argv[1:], action.folder).last("o")
    paths = list(one.result.outputs)
    named = [p for p in paths if output and posixpath.basename(p) == posixpath.basename(output)]
    return [path for path in paths if path not in named] if named else []
