"""The `solve` step of a host or image toolchain: finds out what the name stands for today."""

from contextlib import closing
from dataclasses import replace

from cukiln import catalog
from cukiln.app.documents import Activity
from cukiln.core.actions.action import Result
from cukiln.core.sources.tree import Entry
from cukiln.core.toolchains.arch import parse_archs
from cukiln.core.toolchains.choice import check_archs
from cukiln.core.toolchains.lock import Lock
from cukiln_worker.executors.base import require_fit
from cukiln_worker.jobs.job import Job
from cukiln_worker.roots.host import this_host
from cukiln_worker.toolchains import offers
from cukiln_worker.toolchains.probe import described

_probed: dict[str, Lock] = {}


def resolve_toolchain(job: Job) -> Result:
    # Never cached: by the next build the toolkit may be upgraded, or the image built anew.
    job.lease = replace(job.lease, writes_cache=False)
    require_fit(job.lock, job.executor.name)
    job.activity = Activity(text=f"Looking at {job.lock.name}")
    job.lock = _identified(job.lock, job.service.settings.image_allow)
    if job.lock.digest not in _probed:
        with job.sandbox() as session:
            _probed[job.lock.digest] = described(job.lock, session)
    lock = _probed[job.lock.digest]
    _, *archs = job.action.argv
    check_archs(lock, parse_archs(archs), catalog.toolchains())
    stored = Entry("file", *job.service.blobs.put(lock.encode()))
    offers.resolved_here.add(lock.digest)
    return Result(exit_status=0, outputs={job.action.outputs[0]: stored})


def _identified(lock: Lock, allowed: str) -> Lock:
    if lock.kind == "host":
        return Lock(name=lock.name, kind="host", identity=this_host().identity)
    # Most workers never need the SDK, which is slow to import.
    import docker

    from cukiln_worker.executors.docker_executor import engine_errors
    from cukiln_worker.executors.docker_pull import identify_image

    with engine_errors(f"look at {lock.name}"), closing(docker.from_env()) as client:
        return identify_image(client.api, lock, allowed)
