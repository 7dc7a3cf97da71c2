"""Chooses, among the GPUs that workers have, one that can run a test's code."""

from collections.abc import Sequence

from cukiln.binaries.runs_on import Machine, blob_runs_on
from cukiln.core.problems import Problem, RefusedError
from cukiln.core.sources.tree import Entry
from cukiln.core.test_reports.cases import GpuKind
from cukiln.store.blobs import BlobStore

NOT_RUN = "not-run"


def not_run(cause: str, remedy: str = "") -> Problem:
    return Problem("error", NOT_RUN, cause, remedy)


def choose_gpu(
    blobs: BlobStore, kinds: Sequence[GpuKind], *file_groups: Sequence[Entry]
) -> GpuKind | Problem:
    """The first group with CUDA code decides. One file of it must run: a cubin has one arch."""
    if not kinds:
        return not_run(
            "No worker has a GPU.",
            "Build on a machine that has one, or join one to the farm with `cukiln worker`.",
        )
    objections = []
    # The newest first, and always in one order, so that an earlier pass is found again.
    for kind in sorted(kinds, key=lambda kind: (-float(kind.capability), str(kind))):
        objection = _objection(blobs, kind, file_groups)
        if objection is None:
            return kind
        objections.append(objection)
    names = ", ".join(sorted(map(str, kinds)))
    cause = f"No worker's GPU can run its code; they have {names}. {objections[0].message}"
    return not_run(cause, objections[0].remedy)


def _objection(
    blobs: BlobStore, kind: GpuKind, file_groups: Sequence[Sequence[Entry]]
) -> Problem | None:
    for files in file_groups:
        first = None
        for entry in files:
            problems = _problems(blobs, entry.content, kind)
            if problems == ():
                return None
            first = first or problems
        if first:
            return first[0]
    return None


def _problems(blobs: BlobStore, digest: str, kind: GpuKind) -> tuple[Problem, ...] | None:
    """None where the file says nothing of it."""
    try:
        machine = Machine(gpu=kind.capability, driver=kind.driver)
        return tuple(blob_runs_on(digest, blobs.path, machine).problems)
    except RefusedError:
        return None
