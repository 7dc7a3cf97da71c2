"""Turns the end of a job's command into a result."""

from cukiln.core.actions.action import Result
from cukiln.core.limits import MIB, SandboxLimits
from cukiln.core.problems import Problem
from cukiln.store.outage import disk_full
from cukiln_worker.executors.base import Exit, Stop
from cukiln_worker.jobs.job import Job
from cukiln_worker.jobs.outputs import BadOutputError, collect

_NO_SPACE = b": No space left on device"


def result_without_outputs(job: Job, ended: Exit) -> Result:
    """Stores the log, and no output. The session must be over."""
    return Result(
        exit_status=ended.status,
        log=job.log.store(),
        seconds=job.meter.seconds,
        peak_memory=job.meter.peak_memory,
        problem=limit_problem(job.limits, ended.stopped) if ended.stopped else None,
    )


def result_with_outputs(job: Job, ended: Exit, *, after_failure: bool = False) -> Result:
    """Stores the declared outputs of a success, and with `after_failure` those of a failure too."""
    result = result_without_outputs(job, ended)
    if ended.status != 0 and not ended.stopped and _NO_SPACE in job.log.content():
        # The disk was full too briefly for the job's watch, or it ran out of inodes.
        raise disk_full(job.settings.home)
    if ended.stopped or not (ended.status == 0 or after_failure):
        return result
    try:
        declared = job.action.outputs or job.workspace.changes()
        outputs = collect(job.workspace, declared, job.blobs, job.limits)
    except BadOutputError as error:
        return result.model_copy(update={"problem": error.problem()})
    return result.model_copy(update={"outputs": outputs, "seconds": job.meter.seconds})


def limit_problem(limits: SandboxLimits, stop: Stop) -> Problem:
    code, cause, setting = {
        "time": ("timed-out", f"It ran past the limit of {limits.seconds:,g} s.", "SECONDS"),
        "memory": (
            "out-of-memory",
            f"It ran out of memory at {limits.memory_bytes // MIB:,} MiB.",
            "MEMORY_MB",
        ),
        "processes": (
            "too-many-processes",
            f"It exceeded the limit of {limits.processes:,} processes.",
            "PROCESSES",
        ),
        "output": (
            "too-much-output",
            f"It wrote more than the limit of {limits.output_bytes // MIB:,} MiB, "
            "or nested folders over 400 deep.",
            "OUTPUT_MB",
        ),
        "cancelled": ("cancelled", "It was cancelled.", ""),
    }[stop]
    remedy = f"Split the work, or raise CUKILN_ACTION_{setting} on the worker." if setting else ""
    return Problem("error", code, cause, remedy)
