"""Hands a compile to the code for its compiler, or runs it plainly if it cannot be traced."""

from cukiln.core.actions.action import Result
from cukiln.core.compilers.tracing import is_fixed, why_untraceable
from cukiln.core.recipe.paths import links_of
from cukiln_worker.compile.nvcc.handler import run_nvcc
from cukiln_worker.compile.whole_command import run_plainly
from cukiln_worker.jobs.job import Handler, Job

COMPILERS: dict[str, Handler] = {"nvcc": run_nvcc}
"""By the first word of the command."""


def run_compile(job: Job) -> Result:
    program = job.action.argv[0]
    if not job.lease.reads_cache:
        return run_plainly(job)
    if program not in COMPILERS:
        return run_plainly(job, f"the program is {program}")
    for path, target in links_of(job.action.paths).items():
        if not is_fixed(target):
            return run_plainly(job, f"[paths] maps {path} to {target}, where the build may write")
    if reason := why_untraceable(job.action.environment):
        return run_plainly(job, reason)
    return COMPILERS[program](job)
