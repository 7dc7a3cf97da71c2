"""What a worker does for each kind of action."""

from cukiln.core.actions.action import Result
from cukiln_worker.compile.handler import run_compile
from cukiln_worker.compile.whole_command import run_host_compile
from cukiln_worker.driver.handler import run_driver
from cukiln_worker.fetch.handler import fetch_sources
from cukiln_worker.jobs.job import Handler, Job
from cukiln_worker.jobs.results import result_with_outputs
from cukiln_worker.jobs.sandbox import open_sandbox
from cukiln_worker.jobs.shipped import distrust_shipped_files
from cukiln_worker.jobs.twin_warnings import warning_of_twin_headers
from cukiln_worker.test_runner.build_folder import keeping_tree
from cukiln_worker.test_runner.handler import run_test
from cukiln_worker.timing.handler import run_trial
from cukiln_worker.timing.timer import build_timer
from cukiln_worker.toolchains.resolve import solve_toolchain
from cukiln_worker.wheels import import_wheel, resolve_requirements


def run_command(job: Job) -> Result:
    with open_sandbox(job) as session:
        ended = session.run(job.command, job.log.write)
    return result_with_outputs(job, ended)


def run_generator(job: Job) -> Result:
    with open_sandbox(job) as session:
        distrust_shipped_files(job.workspace.root, job.blobs.tree(job.action.tree), job.action)
        ended = session.run(job.command, job.log.write)
    return result_with_outputs(job, ended)


HANDLERS: dict[str, Handler] = {
    "solve": solve_toolchain,
    "fetch": fetch_sources,
    "resolve": resolve_requirements,
    "import": import_wheel,
    "compile": warning_of_twin_headers(run_compile),
    "host-compile": run_host_compile,
    "generate": run_generator,
    "link": run_command,
    "inspect": run_command,
    "driver": keeping_tree(run_driver),
    "test": run_test,
    "timer": build_timer,
    "benchmark": run_trial,
}
