"""Chooses, among the GPUs that workers have, one that can run a test's or a benchmark's code."""

import time
from collections.abc import Iterable, Sequence
from typing import Literal

from cukiln.app.engine import fleet
from cukiln.app.engine.records import Build
from cukiln.binaries.runs_on import Machine, blob_runs_on
from cukiln.core.plan.tests.names import program_step
from cukiln.core.plan.tests.programs import PROGRAM, Built, has_archs
from cukiln.core.plan.tests.runs import below
from cukiln.core.problems import Problem, RefusedError
from cukiln.core.recipe.tests import Test
from cukiln.core.sources.tree import Entry
from cukiln.core.test_reports.cases import GpuKind
from cukiln.store.blobs import BlobStore

NOT_RUN = "not-run"
FIRST_WORKER_SECONDS = 15
"""How long a build waits for a first worker before it takes it that there is no GPU. A cached
build can get as far as its tests before the worker of a new service has joined."""


def not_run(cause: str, remedy: str = "") -> Problem:
    return Problem("error", NOT_RUN, cause, remedy)


def report_not_run(
    build: Build, kind: Literal["test", "benchmark"], name: str, variants: str, why: Problem
) -> Problem:
    """Turns a step's `not_run` into the build's problem, an error if the recipe requires the
    run."""
    recipe, remedy = build.request.recipe, why.remedy
    is_required = (recipe.tests if kind == "test" else recipe.benchmarks)[name].required
    if "cukiln worker" in remedy:
        command = "test" if kind == "test" else "bench"
        remedy += f" Then `cukiln {command} {build.id}` runs it without compiling."
    subject = f"The {'required ' * is_required}{kind} {name}"
    message = f"{subject} was NOT RUN in variant {variants}. {why.message}"
    return Problem("error" if is_required else "warning", f"{kind}-not-run", message, remedy)


def offered_gpus(build: Build, tables: Iterable[Test]) -> list[GpuKind] | None:
    """None while it is too early to say."""
    workers = fleet.live_workers(build.service)
    is_new = time.time() - build.created_at < FIRST_WORKER_SECONDS
    if is_new and not workers and any(table.gpu for table in tables):
        return None
    return list({gpu for each in workers for gpu in each.gpus})


def place_for(
    build: Build, built: Built, name: str, table: Test, kinds: Sequence[GpuKind]
) -> GpuKind | Problem | None:
    """The GPU, or why it is not run, or None if any worker will do."""
    if not has_archs(build.request, table):
        return not_run(f"It is only for {', '.join(map(str, table.archs))}.", "Ask for that arch.")
    if not table.gpu:
        return None
    if build.request.untrusted:
        return not_run("An untrusted build gets no GPU.", "Build it from a branch of your own.")
    made = below(build.finished.get(program_step(built.variant, name, table)))
    program = [made[path]] if (path := f"{PROGRAM}/{name}") in made else []
    return choose_gpu(build.service.blobs, kinds, program, list(built.artifacts.values()))


def choose_gpu(
    blobs: BlobStore, kinds: Sequence[GpuKind], *file_groups: Sequence[Entry]
) -> GpuKind | Problem:
    """The first group with CUDA code decides. One file of it must run: a cubin has one arch."""
    if not kinds:
        return not_run(
            "No worker has a GPU.",
            "Build on a machine that has one, or join one to the farm with `cukiln worker`.",
        )
    reasons = []
    # The newest first, and always in one order, so that an earlier pass is found again.
    for kind in sorted(kinds, key=lambda kind: (-float(kind.capability), str(kind))):
        reason = _why_unfit(blobs, kind, file_groups)
        if reason is None:
            return kind
        reasons.append(reason)
    names = ", ".join(sorted(map(str, kinds)))
    cause = f"No worker's GPU can run its code; they have {names}. {reasons[0].message}"
    return not_run(cause, reasons[0].remedy)


def _why_unfit(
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
