"""Once the kernels are built: adds the steps that build the tests, then those that run them."""

from collections.abc import Sequence

from cukiln.app.engine.entries import Outcome
from cukiln.app.engine.records import Build
from cukiln.app.engine.stage import Change
from cukiln.app.intake.twin_headers import part_twins
from cukiln.app.running.built import built_variants
from cukiln.app.running.gpu_choice import place_for
from cukiln.core.actions.action import Result
from cukiln.core.plan.steps import Plan
from cukiln.core.plan.tests.programs import plan_programs
from cukiln.core.plan.tests.runs import plan_run
from cukiln.core.problems import Problem
from cukiln.core.test_reports.cases import GpuKind


def next_steps(build: Build, kinds: Sequence[GpuKind]) -> Change:
    request, finished, variants = build.request, build.finished, list(built_variants(build))
    plan, unplaced = Plan(), list[Outcome]()
    for built in variants:
        plan_programs(plan, request, built, request.recipe.tests)
    if plan.steps.keys() <= build.steps.keys():
        plan = Plan()
        for built in variants:
            for name, test in request.recipe.tests.items():
                if not test.is_for(request.variants[built.variant]):
                    continue
                place = place_for(build, built, name, test, kinds)
                gpu = place if isinstance(place, GpuKind) else None
                step = plan_run(plan, request, built, name, finished, gpu)
                if isinstance(place, Problem):
                    unplaced.append(Outcome(step, Result(problem=place), skipped=True))
    part_twins(build.service.blobs, plan)
    return Change(plan, unplaced)
