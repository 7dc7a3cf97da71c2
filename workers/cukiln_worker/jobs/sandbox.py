"""Gives a job its toolchain, and a sandbox with its tree."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path

from cukiln.conda.download import Progress
from cukiln.core.toolchains.lock import Lock
from cukiln.pypi.install import environment_folder
from cukiln.stored_packages import restore_packages
from cukiln_worker.executors.base import Command, Session
from cukiln_worker.jobs.disk_watch import WatchedSession
from cukiln_worker.jobs.job import Job
from cukiln_worker.jobs.phase_times import ask_for_phase_times, phase_times
from cukiln_worker.roots.installed import InstalledToolchain
from cukiln_worker.roots.provide import provide_for
from cukiln_worker.roots.python_environment import add_python, pythons_root

_FEWEST_PIDS, _PID_SPREAD = 3, 29


def install_toolchain(
    job: Job, lock: Lock, shim: Path | None = None, more_paths: Mapping[str, str] = {}
) -> InstalledToolchain:
    traits, show = job.action.traits, _showing(job, lock.name)
    with job.share.installing(job.action.toolchain, job.cancelled):
        own = lock.with_python(None) if lock.python else lock
        restore_packages(job.settings, job.blobs, own, show, job.cancelled, traits)
        installed = provide_for(job.action, lock, job.settings, show, shim, more_paths)
    return with_python(job, lock, installed)


def with_python(job: Job, lock: Lock, installed: InstalledToolchain) -> InstalledToolchain:
    """Adds the lock's Python environment, if it has one."""

    @contextmanager
    def installing(python: Lock) -> Iterator[Progress]:
        show = _showing(job, python.name)
        with job.share.installing(job.action.toolchain, job.cancelled):
            show(0, 0)
            restore_packages(job.settings, job.blobs, python, show, job.cancelled)
            yield show

    return add_python(installed, lock, job.settings, _pythons_root(job), installing)


def python_folder(job: Job) -> Path | None:
    """Where the job's Python environment is on this machine."""
    return environment_folder(job.lock.python, _pythons_root(job)) if job.lock.python else None


def _pythons_root(job: Job) -> Path:
    return pythons_root(job.settings, job.executor().name)


def _showing(job: Job, name: str) -> Progress:
    def show(done: int, total: int) -> None:
        if done < total:
            job.meter.show(f"Installing {name}", done, total)
        else:
            job.meter.show(f"Setting up {name}")

    return show


@contextmanager
def open_sandbox(
    job: Job, toolchain: InstalledToolchain | None = None, *, only_reads_sources: bool = False
) -> Iterator[Session]:
    """A session with the action's tree at /src, and nothing in /out or /tmp.

    With `only_reads_sources`, /src is a read-only folder that jobs share, and not the workspace's.
    What is meant for it must be written elsewhere, and named in the workspace's `diverted`.
    """
    executor, workspace = job.executor(), job.workspace
    toolchain = toolchain or install_toolchain(job, job.lock)
    with job.share.installing(job.action.toolchain, job.cancelled):
        executor.prepare(toolchain, job.meter.show)
    job.meter.start()
    laid = (job.blobs.tree(job.action.tree), job.blobs, job.action.parted)
    if only_reads_sources:
        workspace.empty_scratch()
        workspace.diverted = {}
    else:
        workspace.reset(*laid)
    if job.action.kind in ("compile", "driver"):
        ask_for_phase_times(workspace)
    borrowed = job.workspaces.shared.borrow(*laid, job.lease.build_id)
    with (
        borrowed if only_reads_sources else nullcontext() as shared,
        executor.session(
            toolchain, workspace.root, job.limits, job.cancelled, job.gpu, shared
        ) as session,
    ):
        if not job.lease.reads_cache:
            # A sandbox numbers its processes from one. A rebuild first uses up some of the
            # numbers, so that an output that embeds a process id will differ.
            forks = "(:);" * (_FEWEST_PIDS + job.lease.run % _PID_SPREAD)
            session.run(Command(["/bin/sh", "-c", forks]), lambda output: None)
        yield WatchedSession(session, job.disk)
        job.meter.peak_memory = max(job.meter.peak_memory, session.peak_memory)
    job.meter.add_cpu(session.cpu_seconds, phase_times(workspace))
