"""The stage of a recipe's tests."""

import json
import time

from cukiln.app.engine import fleet
from cukiln.app.engine.records import Build
from cukiln.app.engine.stage import WAIT, Change, Conclusion, Stage
from cukiln.app.service import Service
from cukiln.app.stages.tests import planning, reporting, stranded
from cukiln.core.states import StepRole

FIRST_WORKER_SECONDS = 15
"""How long a build waits for a first worker before it takes it that there is no GPU. A cached
build can get as far as its tests before the worker of a new service has joined."""


class Tests(Stage):
    def next_steps(self, build: Build) -> Change | None:
        tests = build.request.recipe.tests
        if not tests or build.request.only or build.steps_with(StepRole.TEST):
            return None
        workers = fleet.live_workers(build.service)
        is_new = time.time() - build.created_at < FIRST_WORKER_SECONDS
        if is_new and not workers and any(test.gpu for test in tests.values()):
            return WAIT
        return planning.next_steps(build, list({gpu for each in workers for gpu in each.gpus}))

    def conclude(self, build: Build) -> Conclusion | None:
        request = build.request
        if not request.recipe.tests:
            return None
        if request.only:
            counts = json.dumps({"not_run": len(request.recipe.tests) * len(request.variants)})
            return Conclusion(write=lambda ledger: ledger.store(tests=counts))
        return reporting.conclude(build)

    def sweep(self, service: Service) -> None:
        stranded.give_up(service)
