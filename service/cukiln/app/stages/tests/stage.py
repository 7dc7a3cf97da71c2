"""The stage of a recipe's tests."""

import json

from cukiln.app.engine.records import Build
from cukiln.app.engine.stage import WAIT, Change, Conclusion, Stage
from cukiln.app.running.gpu_choice import offered_gpus
from cukiln.app.stages.tests import planning, reporting
from cukiln.core.plan.tests.runs import runs_asked_for
from cukiln.core.states import StepRole


class Tests(Stage):
    def next_steps(self, build: Build) -> Change | None:
        tests = build.request.recipe.tests
        if not tests or build.request.only or build.steps_with(StepRole.TEST):
            return None
        kinds = offered_gpus(build, tests.values())
        return WAIT if kinds is None else planning.next_steps(build, kinds)

    def conclude(self, build: Build) -> Conclusion | None:
        request = build.request
        if not request.recipe.tests:
            return None
        if request.only:
            unrun = runs_asked_for(request, request.recipe.tests)
            counts = json.dumps({"not_run": len(unrun)})
            return Conclusion(write=lambda ledger: ledger.store(tests=counts))
        return reporting.conclude(build)
