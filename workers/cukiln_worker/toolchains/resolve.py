"""The `solve` step: adds packages to a conda lock, or finds what a host or an image is today."""

from contextlib import closing

from cukiln import catalog
from cukiln.conda.solve import extend_lock
from cukiln.core.actions.action import Result
from cukiln.core.plan.next_steps import UNSEEDED
from cukiln.core.sources.tree import Entry
from cukiln.core.toolchains.arch import parse_archs
from cukiln.core.toolchains.choice import check_archs
from cukiln.core.toolchains.lock import Lock
from cukiln_worker.executors.base import require_fit
from cukiln_worker.jobs.job import Job
from cukiln_worker.jobs.sandbox import install_toolchain, open_sandbox
from cukiln_worker.roots.host import this_host
from cukiln_worker.toolchains import offers
from cukiln_worker.toolchains.probe import probe_toolchain, takes_seed

_probed: dict[tuple[str, int], tuple[Lock, bool]] = {}


def solve_toolchain(job: Job) -> Result:
    is_conda = job.lock.kind == "conda"
    lock, is_seeded = (_with_packages(job), True) if is_conda else _probe_host_or_image(job)
    outputs = {job.action.outputs[0]: Entry("file", *job.blobs.put(lock.encode()))}
    if not is_seeded:
        outputs[UNSEEDED] = Entry("file", *job.blobs.put(b""))
    # By the next build a host's toolkit may be upgraded, or an image built anew.
    return Result(exit_status=0, outputs=outputs, cacheable=is_conda)


def _with_packages(job: Job) -> Lock:
    settings, packages = job.settings, job.action.argv
    job.meter.show(f"Adding {', '.join(packages)} to {job.lock.name}")
    # No toolchain is named here, so that builds on the base toolchain are not held up.
    with job.share.installing("", job.cancelled):
        return extend_lock(job.lock, packages, settings.cache, settings.conda_mirror)


def _probe_host_or_image(job: Job) -> tuple[Lock, bool]:
    """Returns its lock, and whether its gcc accepts our fixed random seed."""
    require_fit(job.lock, job.executor().name)
    job.meter.show(f"Looking at {job.lock.name}")
    with job.share.installing(job.action.toolchain, job.cancelled):
        found = _identified(job.lock, job.settings.image_allow)
    key = (found.digest, job.action.sandbox)
    if key not in _probed:
        with open_sandbox(job, install_toolchain(job, found)) as session:
            _probed[key] = probe_toolchain(found, session), takes_seed(session)
    (lock, is_seeded), (_, *archs) = _probed[key], job.action.argv
    check_archs(lock, parse_archs(archs), catalog.toolchains())
    offers.resolved_here.add(lock.digest)
    return lock, is_seeded


def _identified(lock: Lock, allowed: str) -> Lock:
    if lock.kind == "host":
        return Lock(name=lock.name, kind="host", identity=this_host().identity)
    # Most workers never need the SDK, which is slow to import.
    import docker

    from cukiln_worker.executors.docker_executor import engine_errors
    from cukiln_worker.executors.docker_pull import identify_image

    with engine_errors(f"look at {lock.name}"), closing(docker.from_env()) as client:
        return identify_image(client.api, lock, allowed)
