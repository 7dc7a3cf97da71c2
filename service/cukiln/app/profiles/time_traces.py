"""Has a worker repeat one compile with nvcc's own time trace.

Each call returns at once. While its status is `pending`, call it again.
"""

from collections.abc import Mapping
from functools import lru_cache

from cukiln.app.builds import matrices
from cukiln.app.caches.compile_cache import repeatable
from cukiln.app.engine.records import StepRecord, read_steps
from cukiln.app.inspections import hidden_builds
from cukiln.app.profiles.documents import TimeTrace, TracedCost
from cukiln.app.service import Service
from cukiln.app.workstation.step_choice import named_step
from cukiln.binaries.names import demangled
from cukiln.core.actions.action import Action
from cukiln.core.limits import MIB
from cukiln.core.problems import ConflictError, NotFoundError, ServiceError, TooLargeError
from cukiln.core.profile.time_trace import FIRST_NVCC, Sum, sum_up
from cukiln.core.sandbox import OUTPUTS
from cukiln.core.sources.tree import Entry
from cukiln.core.states import StepState
from cukiln.store.blobs import BlobStore
from cukiln.store.database import Record

_LARGEST_TRACE = 256 * MIB
_MOST_LISTED = 100
_STEM = f"{OUTPUTS}/time-trace"


def time_trace(service: Service, build: Record, unit: str) -> TimeTrace:
    name, file = trace_file(service, build, unit)
    if file is None:
        return TimeTrace(status="pending", step=name)
    if file.size > _LARGEST_TRACE:
        cause = f"The trace of {name} is over {_LARGEST_TRACE // MIB} MiB, too large to summarise."
        raise TooLargeError("trace-too-large", cause, "Save it with --trace, and use Perfetto.")
    return _summed(service.blobs, file.content, name)


def trace_file(service: Service, build: Record, unit: str) -> tuple[str, Entry | None]:
    """The step's name, and its trace once that is made."""
    record = _compile_named(service, build, unit)
    action = _traced(service.blobs, record)
    results = hidden_builds.run(service, build, [action])
    return record.name, results[action.key].outputs[f"{_STEM}.json"] if results else None


def _compile_named(service: Service, build: Record, unit: str) -> StepRecord:
    """A source stands for the slowest of its compiles."""
    matrices.refuse_matrix(build, "profiles")
    with service.database.read() as connection:
        steps = {each.name: each for each in read_steps(connection, build.seq)}
    if unit not in steps:
        for each in sorted(steps.values(), key=lambda each: each.result.seconds):
            steps |= {each.step.source: each} if each.step.source else {}
    return named_step(build, unit, steps)


def _traced(blobs: BlobStore, record: StepRecord) -> Action:
    step = record.step
    if not (step.action.kind == "compile" and step.archs and record.state == StepState.SUCCEEDED):
        cause = f"{step.name} is not a compile of device code that succeeded."
        raise ConflictError("no-time-trace", cause, "Name one that is: nvcc traces nothing else.")
    lock = blobs.toolchain(step.action.toolchain)
    if lock.release < FIRST_NVCC:
        first = ".".join(map(str, FIRST_NVCC))
        cause = f"The build's nvcc is {lock.nvcc}, and time traces came with {first}."
        raise ConflictError(
            "no-time-trace", cause, f"Build with --toolchain cuda-{first} or later."
        )
    if (action := repeatable(blobs, step.action, record.result)) is None:
        cause = f"The files from which {step.source} was compiled are no longer stored."
        raise NotFoundError("no-time-trace", cause, "Build it again with --no-cache.")
    argv = (*action.argv, f"--fdevice-time-trace={_STEM}")
    return action.changed(kind="inspect", argv=argv, outputs=(f"{_STEM}.json",))


@lru_cache(maxsize=16)
def _summed(blobs: BlobStore, digest: str, step: str) -> TimeTrace:
    try:
        sums = sum_up(blobs.get(digest))
    except ValueError as error:
        cause = f"nvcc's trace of {step} cannot be read: {error}."
        raise ServiceError("bad-trace", cause, "Save it with --trace, and use Perfetto.") from error
    functions = _most_costly(sums.functions)
    names = demangled({each.name for each in functions})
    return TimeTrace(
        status="ready",
        step=step,
        phases=_most_costly(sums.phases),
        headers=_most_costly(sums.headers),
        templates=_most_costly(sums.templates),
        functions=[each.model_copy(update={"name": names[each.name]}) for each in functions],
    )


def _most_costly(sums: Mapping[str, Sum]) -> list[TracedCost]:
    return [
        TracedCost(
            name=name,
            count=each.count,
            seconds=each.microseconds / 1e6,
            own_seconds=max(each.own_microseconds, 0) / 1e6,
        )
        for name, each in sorted(sums.items(), key=lambda p: -p[1].microseconds)[:_MOST_LISTED]
    ]
