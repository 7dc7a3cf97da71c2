"""Plans a build one round at a time: extra packages, each generator, then the kernels."""

from cukiln.core import sandbox
from cukiln.core.actions.action import Action
from cukiln.core.plan.drivers import plan_driver
from cukiln.core.plan.generators import dropped_sources, generator_step, with_generated
from cukiln.core.plan.kernels import plan_kernels
from cukiln.core.plan.steps import Finished, Plan, Step
from cukiln.core.plan.tests.preparing import prepare_for_tests
from cukiln.core.plan.wheels.resolving import BUILD_STEP, build_query, needs_resolving, plan_resolve
from cukiln.core.request import Request
from cukiln.core.sandbox_versions import FIRST
from cukiln.core.sources.tree import Tree
from cukiln.core.states import StepRole
from cukiln.core.toolchains.choice import unresolved_lock

SOLVE_STEP = "toolchain"
SOLVED_LOCK = f"{sandbox.OUTPUTS}/lock.json"
UNSEEDED = f"{sandbox.OUTPUTS}/unseeded"
"""That step's second output, if the gcc of a host or an image cannot be given a fixed seed."""


def plan_next_steps(request: Request, source: Tree, finished: Finished) -> Plan:
    if request.matrix:
        return Plan()
    if needs_resolving(request):
        return plan_resolve(Plan(is_last=False), BUILD_STEP, build_query(request))
    if request.unsolved_packages:
        return _plan_solve(request)
    plan = _plan_work(request, source, finished)
    for name, step in plan.steps.items():
        action = step.action.changed(paths=request.recipe.paths, sandbox=request.sandbox)
        plan.steps[name] = step.model_copy(update={"action": action})
    return plan


def _plan_work(request: Request, source: Tree, finished: Finished) -> Plan:
    trees = dict.fromkeys(request.variants, source)
    for name in request.recipe.generate:
        plan = Plan(is_last=False)
        steps = [
            plan.add(generator_step(plan, request, name, variant, tree))
            for variant, tree in trees.items()
        ]
        if any(step.name not in finished for step in steps):
            return plan
        trees = {
            step.variant: with_generated(trees[step.variant], step.action, finished[step.name])
            for step in steps
        }
    plan = Plan()
    plan.warnings += dropped_sources(source, trees.values())
    if request.recipe.kernels:
        plan_kernels(plan, request, trees)
    plan_driver(plan, request, trees)
    prepare_for_tests(plan, request, trees)
    return plan


def _plan_solve(request: Request) -> Plan:
    plan = Plan(is_last=False)
    action = Action(
        kind="solve",
        toolchain=request.toolchain,
        tree=plan.keep_tree(Tree()),
        argv=request.unsolved_packages,
        # A lock that release 0.1.0 solved lacks `links_runtime_libstdcxx`, so it is not reused.
        environment={"SOLVER": "2"},
        outputs=(SOLVED_LOCK,),
        # Only a host or an image is looked at in a sandbox. A solved lock serves every version.
        sandbox=request.sandbox if unresolved_lock(request.toolchain_name) else FIRST,
    )
    plan.add(Step(name=SOLVE_STEP, variant="", action=action, role=StepRole.TOOLCHAIN))
    return plan
