"""The handlers of a wheel's `resolve` and `import` steps."""

from contextlib import suppress

from cukiln.core.actions.action import Result
from cukiln.core.digest import key_of
from cukiln.core.plan.wheels.resolving import QUERY, RESOLUTION
from cukiln.core.problems import RefusedError
from cukiln.core.sources.tree import Entry
from cukiln.core.wheels.pinning import Query, Resolution
from cukiln.protocol.messages import PhaseEntry
from cukiln.pypi.indexes import index_settings
from cukiln.pypi.resolve import resolve_environment
from cukiln.store.blobs import BlobLostError
from cukiln_worker.jobs.job import Job
from cukiln_worker.jobs.results import result_without_outputs
from cukiln_worker.jobs.sandbox import open_sandbox, with_python
from cukiln_worker.test_runner.bare import provide_bare
from cukiln_worker.test_runner.handler import within_timeout


def resolve_requirements(job: Job) -> Result:
    """The answer depends on this machine's indexes too, so the worker caches it by itself."""
    asked = job.blobs.tree(job.action.tree)[QUERY].content
    key = key_of("resolve", asked, index_settings(job.settings))
    if not (resolution := _remembered(job, key)):
        resolution = _resolved(job, Query.model_validate_json(job.blobs.get(asked)))
    for wheel in resolution.environment.wheels if resolution.environment else ():
        job.log.write(f"{wheel.name}=={wheel.version} --hash=sha256:{wheel.sha256}\n".encode())
    stored = job.blobs.put(resolution.model_dump_json(exclude_defaults=True).encode())
    # What the index lacks today it may have tomorrow.
    if resolution.environment and job.lease.writes_cache:
        entry = PhaseEntry(outputs={RESOLUTION: stored.digest}, log=None)
        job.coordinator.remember_phases({key: entry})
    return Result(
        exit_status=0,
        outputs={RESOLUTION: Entry("file", *stored)},
        log=job.log.store(),
        seconds=job.meter.seconds,
        cacheable=False,
    )


def _remembered(job: Job, key: str) -> Resolution | None:
    entry = job.coordinator.look_up_phases([key]).get(key) if job.lease.reads_cache else None
    with suppress(BlobLostError):
        if entry:
            return Resolution.model_validate_json(job.blobs.get(entry.outputs[RESOLUTION]))
    return None


def _resolved(job: Job, query: Query) -> Resolution:
    job.meter.show(f"Resolving the requirements for Python {query.python}")
    try:
        with job.share.installing("", job.cancelled):
            return Resolution(environment=resolve_environment(query, job.settings))
    except RefusedError as error:
        return Resolution(refusal=error.problem())


def import_wheel(job: Job) -> Result:
    """With glibc and the Python environment alone, so that a need of the toolchain shows."""
    terms = job.action.test
    assert terms and terms.runtime
    bare = provide_bare(terms.runtime, job.blobs, job.settings.cache)
    job = within_timeout(job)
    with open_sandbox(job, with_python(job, job.lock, bare)) as session:
        ended = session.run(job.command, job.log.write)
    return result_without_outputs(job, ended)
