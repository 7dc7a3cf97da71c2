"""The stage of a recipe's benchmarks."""

from cukiln.app.engine.records import Build
from cukiln.app.engine.stage import WAIT, Change, Conclusion, Stage
from cukiln.app.running.gpu_choice import offered_gpus
from cukiln.app.stages.benchmarks import planning, reporting
from cukiln.core.states import StepRole


class Benchmarks(Stage):
    def next_steps(self, build: Build) -> Change | None:
        tables = build.request.recipe.benchmarks
        if not tables or build.request.only or build.steps_with(StepRole.BENCHMARK):
            return None
        kinds = offered_gpus(build, tables.values())
        return WAIT if kinds is None else planning.next_steps(build, kinds)

    def conclude(self, build: Build) -> Conclusion | None:
        return reporting.conclude(build) if build.request.recipe.benchmarks else None
