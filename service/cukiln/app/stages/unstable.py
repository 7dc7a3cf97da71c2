"""Warns of options by which a build's bytes may differ from one run or machine to the next."""

from cukiln.app.engine.records import Build
from cukiln.app.engine.stage import Conclusion, Stage
from cukiln.core.checks import unstable
from cukiln.core.plan.next_steps import SOLVE_STEP, UNSEEDED
from cukiln.core.recipe.drivers import has_driver
from cukiln.core.states import StepRole


class UnstableBytes(Stage):
    def conclude(self, build: Build) -> Conclusion | None:
        request = build.request
        options = unstable.options_of_kernels(request)
        if has_driver(request.recipe):
            for driver in build.steps_with(StepRole.DRIVER):
                options.update(driver.result.unstable)
        if not options:
            return None
        takes_seed = UNSEEDED not in build.finished.get(SOLVE_STEP, ())
        return Conclusion(problems=list(unstable.warnings(request, options, takes_seed=takes_seed)))
