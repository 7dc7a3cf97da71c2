"""Reads a build's benchmark steps, and joins their times to the kernel reports."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import accumulate, count, groupby

from cukiln.app.builds import views
from cukiln.app.engine.records import Build, StepRecord
from cukiln.app.kernels import report
from cukiln.app.kernels.gather import with_occupancy
from cukiln.app.running.gpu_choice import NOT_RUN
from cukiln.app.timings.documents import BenchmarkOutcome, BenchmarkRun, Time, Timing
from cukiln.core.flags.variants import changed_flags
from cukiln.core.kernels.rows import Kernel
from cukiln.core.problems import NotFoundError, Problem
from cukiln.core.states import StepRole
from cukiln.core.test_reports.cases import GpuKind
from cukiln.core.timing.causes import likely_causes
from cukiln.core.timing.results import RESULTS, Origin, Results, SideTime
from cukiln.core.toolchains.arch import arch_named
from cukiln.store.blobs import BlobLostError

SAME_BYTES, REJECTED = "same-bytes", "rejected"
"""The codes of the problems with which such a benchmark's step is skipped."""
_UNMEASURED: dict[str, BenchmarkOutcome] = {
    SAME_BYTES: "same-bytes",
    REJECTED: "rejected",
    NOT_RUN: "not-run",
}
_WORST_FIRST = ("slower", "unsure", "faster", "same", None)


class Measurements:
    """The runs and timings of one build's benchmarks."""

    def __init__(self, build: Build) -> None:
        self.runs: list[BenchmarkRun] = []
        self.faults: list[tuple[BenchmarkRun, Problem]] = []
        """Why each of the runs that has no time has none."""
        self.without_baseline: list[BenchmarkRun] = []
        """Those whose baseline's side failed."""
        self.timings: list[Timing] = []
        self._build, self._kernels_of = build, cache(self._read_kernels)
        self._groups = count(1)
        self._matched: dict[tuple[str, str, str, str], Kernel] = {}
        variants = build.request.variants.values()
        self._varied = [
            name for name in next(iter(variants)) if len({each.get(name) for each in variants}) > 1
        ]
        for step in build.steps_with(StepRole.BENCHMARK):
            self._add(step)
        if not build.request.tune:
            self.timings.sort(key=lambda timing: _WORST_FIRST.index(timing.verdict))
        for number, timing in enumerate(self.timings, 1):
            timing.number = number

    def kernel_of(self, time: Time) -> Kernel | None:
        return self._matched.get((time.build, time.variant, time.name, time.shape))

    def _add(self, step: StepRecord) -> None:
        terms, trial, result = step.step.action.test, step.step.action.trial, step.result
        assert terms
        origins = trial.origins if trial else (Origin(variants=(step.step.variant,)),)
        results, failures = None, dict[int, Problem]()
        if stored := result.outputs.get(RESULTS):
            results = Results.model_validate_json(self._build.service.blobs.get(stored.content))
            failures = results.failures
        for side, origin in enumerate(origins):
            for variant in () if origin.baseline else origin.variants:
                run = BenchmarkRun(
                    benchmark=terms.name, variant=variant, outcome="measured", step=step.name
                )
                if results:
                    run.gpu, run.conditions = terms.gpu, results.conditions
                    run.rounds, run.seconds = results.rounds, results.seconds
                if fault := failures.get(side) or result.problem:
                    run.outcome, run.reason = _UNMEASURED.get(fault.code, "failed"), fault.message
                    self.faults.append((run, fault))
                elif origins[0].baseline and 0 in failures:
                    run.reason = f"The baseline's side failed: {failures[0].message}"
                    self.without_baseline.append(run)
                elif origins[0].baseline:
                    run.against, run.is_edited = str(origins[0]), bool(trial and trial.is_edited)
                elif variant != origin.variants[0]:
                    run.reason = f"It is the same bytes as {origin.variants[0]}, and has its times."
                self.runs.append(run)
        for row in results.rows if results else ():
            timings = list(self._timings(terms.name, terms.gpu, origins, row))
            self.timings += _in_order_of_rank(timings) if self._build.request.tune else timings

    def _timings(
        self, name: str, gpu: GpuKind | None, origins: tuple[Origin, ...], row: dict[int, SideTime]
    ) -> Iterator[Timing]:
        group = next(self._groups)
        for side, measured in row.items():
            for variant in () if origins[side].baseline else origins[side].variants:
                flags = self._build.request.variants[variant]
                changed = changed_flags(flags, self._build.request.recipe.flags)
                timing = Timing(
                    **dict(self._time(self._build.id, variant, measured, gpu)),
                    group=group,
                    benchmark=name,
                    flags={
                        key: it
                        for key, it in flags.items()
                        if key in changed or key in self._varied
                    },
                    rank=measured.rank,
                    gpu=gpu.name if gpu else None,
                )
                if (found := measured.difference) and measured.against is not None:
                    origin, before = origins[measured.against], row[measured.against]
                    build_id = origin.baseline or self._build.id
                    timing.against = self._time(build_id, origin.variants[0], before, gpu)
                    timing.verdict, timing.ratio = found.verdict, found.ratio
                    timing.low, timing.high = found.low, found.high
                    kernels = self.kernel_of(timing.against), self.kernel_of(timing)
                    timing.causes = list(likely_causes(before, measured, *kernels))
                yield timing

    def _time(self, build_id: str, variant: str, measured: SideTime, gpu: GpuKind | None) -> Time:
        shape, kernel = measured.shape, None
        if gpu and shape:
            kernel = _loaded(self._kernels_of(build_id).get((variant, measured.symbol), []), gpu)
        time = Time(
            build=build_id,
            variant=variant,
            shape=str(shape or ""),
            kernel=kernel.number if kernel else None,
            **measured.model_dump(
                include={"name", "nanoseconds", "percentiles", "launches", "runs"}
            ),
        )
        if kernel and shape:
            launched = with_occupancy(kernel, shape.threads, shape.shared_bytes)
            self._matched[build_id, variant, time.name, time.shape] = launched
        return time

    def _read_kernels(self, build_id: str) -> dict[tuple[str, str], list[Kernel]]:
        service, found = self._build.service, dict[tuple[str, str], list[Kernel]]()
        # A baseline may have been collected since its trial.
        with suppress(NotFoundError, BlobLostError):
            seq = views.find_build(service, build_id).seq
            report.make(service, seq)
            with service.database.read() as connection:
                for kernel in report.stored_kernels(connection, seq):
                    found.setdefault((kernel.variant, kernel.symbol), []).append(kernel)
        return found


def _in_order_of_rank(timings: list[Timing]) -> list[Timing]:
    """Variants that are the same bytes were one side of the trial, but each takes a place."""
    timings.sort(key=lambda each: each.nanoseconds)
    ranked = [list(tied) for _, tied in groupby(timings, key=lambda each: each.rank)]
    for tied, before in zip(ranked, accumulate(map(len, ranked), initial=0), strict=False):
        for each in tied:
            each.rank, each.is_tied = before + 1, len(tied) > 1
    return timings


def _loaded(kernels: list[Kernel], gpu: GpuKind) -> Kernel | None:
    """As the driver chooses: the newest machine code of the GPU's family, or else PTX."""
    own = int(gpu.capability.replace(".", ""))
    fitting = [
        (not each.is_ptx, number, place)
        for place, each in enumerate(kernels)
        if (number := arch_named(each.arch).number) <= own
        and (each.is_ptx or number // 10 == own // 10)
    ]
    return kernels[max(fitting)[2]] if fitting else None
