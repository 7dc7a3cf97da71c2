"""What a build has made of each variant, for a test or a benchmark to run."""

from collections.abc import Iterator

from cukiln.app.engine.records import Build
from cukiln.app.running.wheel_environments import toolchain_for_tests
from cukiln.core.plan.tests.preparing import generated_trees
from cukiln.core.plan.tests.programs import Built
from cukiln.core.plan.tests.runs import below
from cukiln.core.plan.wheels.finishing import Installation
from cukiln.core.states import StepRole
from cukiln.core.test_reports.cases import BUILT
from cukiln.core.wheels.names import is_wheel


def built_variants(build: Build) -> Iterator[Built]:
    blobs, request = build.service.blobs, build.request
    drivers = {each.step.variant: each for each in build.steps_with(StepRole.DRIVER)}
    with_wheel = {each.step.variant for each in build.steps_with(StepRole.IMPORT)}
    trees = generated_trees(request, blobs.tree(request.source), build.finished)
    for variant, tree in trees.items():
        made = below(build.artifacts, variant)
        if (driver := drivers.get(variant)) is None:
            yield Built(variant, tree, made)
            continue
        action = driver.step.action
        left = blobs.tree(action.tree).overlaid(below(driver.result.outputs, BUILT))
        installation = None
        if variant in with_wheel:
            toolchain = toolchain_for_tests(build, variant)
            installation = Installation(toolchain, next(filter(is_wheel, made)))
        yield Built(variant, left, made, action, installation)
