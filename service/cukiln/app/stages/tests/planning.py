"""Once the kernels are built: adds the steps that build the tests, then those that run them."""

from collections.abc import Iterator, Sequence

from cukiln.app.engine.entries import Outcome
from cukiln.app.engine.records import Build
from cukiln.app.engine.stage import Change
from cukiln.app.intake.twin_headers import part_twins
from cukiln.app.stages.tests.gpu_choice import choose_gpu, not_run
from cukiln.core.actions.action import Result
from cukiln.core.plan.steps import Finished, Plan
from cukiln.core.plan.tests.names import program_step
from cukiln.core.plan.tests.preparing import generated_trees
from cukiln.core.plan.tests.programs import PROGRAM, Built, has_archs, plan_programs
from cukiln.core.plan.tests.runs import below, plan_run
from cukiln.core.plan.wheels.finishing import Installation
from cukiln.core.problems import Problem
from cukiln.core.request import Request
from cukiln.core.states import StepRole
from cukiln.core.test_reports.cases import BUILT, GpuKind
from cukiln.core.wheels.names import is_wheel
from cukiln.store.blobs import BlobStore


def next_steps(build: Build, kinds: Sequence[GpuKind]) -> Change:
    request, finished, variants = build.request, build.finished, list(_built(build))
    plan, unplaced = Plan(), list[Outcome]()
    for built in variants:
        plan_programs(plan, request, built)
    if plan.steps.keys() <= build.steps.keys():
        plan = Plan()
        for built in variants:
            for name in request.recipe.tests:
                place = _place(build.service.blobs, request, built, name, finished, kinds)
                gpu = place if isinstance(place, GpuKind) else None
                step = plan_run(plan, request, built, name, finished, gpu)
                if isinstance(place, Problem):
                    unplaced.append(Outcome(step, Result(problem=place), skipped=True))
    part_twins(build.service.blobs, plan)
    return Change(plan, unplaced)


def _built(build: Build) -> Iterator[Built]:
    blobs, request = build.service.blobs, build.request
    drivers = {each.step.variant: each for each in build.steps_with(StepRole.DRIVER)}
    imports = {each.step.variant: each.step.action for each in build.steps_with(StepRole.IMPORT)}
    trees = generated_trees(request, blobs.tree(request.source), build.finished)
    for variant, tree in trees.items():
        made = below(build.artifacts, variant)
        if (driver := drivers.get(variant)) is None:
            yield Built(variant, tree, made)
            continue
        action = driver.step.action
        left = blobs.tree(action.tree).overlaid(below(driver.result.outputs, BUILT))
        installation = None
        if variant in imports:
            installation = Installation(imports[variant].toolchain, next(filter(is_wheel, made)))
        yield Built(variant, left, made, action, installation)


def _place(
    blobs: BlobStore,
    request: Request,
    built: Built,
    name: str,
    finished: Finished,
    kinds: Sequence[GpuKind],
) -> GpuKind | Problem | None:
    """The GPU for a test, or why it is not run, or None if any worker will do."""
    test = request.recipe.tests[name]
    if not has_archs(request, test):
        return not_run(f"It is only for {', '.join(map(str, test.archs))}.", "Ask for that arch.")
    if not test.gpu:
        return None
    if request.untrusted:
        return not_run("An untrusted build gets no GPU.", "Build it from a branch of your own.")
    program = below(finished.get(program_step(built.variant, name))).get(f"{PROGRAM}/{name}")
    return choose_gpu(blobs, kinds, [program] if program else [], list(built.artifacts.values()))
