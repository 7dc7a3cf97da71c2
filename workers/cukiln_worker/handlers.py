"""What a worker does for each kind of action."""

from collections.abc import Callable

from cukiln.app.documents import Activity
from cukiln.conda.solve import extend_lock
from cukiln.core.actions.action import Result
from cukiln.core.sources.tree import Entry
from cukiln_worker.compile.handler import run_compile
from cukiln_worker.driver.handler import run_driver
from cukiln_worker.fetch.handler import fetch_sources
from cukiln_worker.jobs.job import Job
from cukiln_worker.test_runner.build_folder import keeping_tree
from cukiln_worker.test_runner.handler import run_test
from cukiln_worker.toolchains.resolve import resolve_toolchain


def run_command(job: Job) -> Result:
    with job.sandbox() as session:
        ended = session.run(job.command, job.log.write)
    return job.result(ended)


def solve_packages(job: Job) -> Result:
    if job.lock.kind != "conda":
        return resolve_toolchain(job)
    settings, packages = job.service.settings, job.action.argv
    job.activity = Activity(text=f"Adding {', '.join(packages)} to {job.lock.name}")
    lock = extend_lock(job.lock, packages, settings.cache, settings.conda_mirror)
    stored = Entry("file", *job.service.blobs.put(lock.encode()))
    return Result(exit_status=0, outputs={job.action.outputs[0]: stored})


HANDLERS: dict[str, Callable[[Job], Result]] = {
    "solve": solve_packages,
    "fetch": fetch_sources,
    "generate": run_command,
    "compile": run_compile,
    "link": run_command,
    "inspect": run_command,
    "driver": keeping_tree(run_driver),
    "test": run_test,
}
