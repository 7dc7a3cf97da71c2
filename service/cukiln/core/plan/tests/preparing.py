"""Adjusts the plan of a build so that its tests can be planned and run afterwards."""

from collections.abc import Mapping

from cukiln.core.plan.generators import generator_step, with_generated
from cukiln.core.plan.steps import Finished, Plan
from cukiln.core.plan.tests.programs import sources_of
from cukiln.core.request import Request
from cukiln.core.sources.tree import Tree


def prepare_for_tests(plan: Plan, request: Request, trees: Mapping[str, Tree]) -> None:
    """Refuses a test with no sources before anything is compiled, and keeps build folders."""
    if not request.recipe.runs_outputs:
        return
    drivers = [step for step in plan.steps.values() if step.action.kind == "driver"]
    # A wheel's tests see it installed, and must not find its modules in the build folder.
    for step in () if request.recipe.wheel else drivers:
        action = step.action.changed(keeps_tree=True)
        plan.steps[step.name] = step.model_copy(update={"action": action})
    # A build system may yet write a test's sources.
    tables, checked = [*request.recipe.tests.items(), *request.recipe.benchmarks.items()], set()
    for variant, tree in () if drivers else trees.items():
        for number, (name, table) in enumerate(tables):
            is_program = table.sources and table.is_for(request.variants[variant])
            if is_program and (tree.digest, number) not in checked:
                checked.add((tree.digest, number))
                sources_of(name, table, tree)


def generated_trees(request: Request, source: Tree, finished: Finished) -> dict[str, Tree]:
    """Each variant's sources, with what its generators made."""
    trees = dict.fromkeys(request.variants, source)
    for name in request.recipe.generate:
        for variant, tree in trees.items():
            step = generator_step(Plan(), request, name, variant, tree)
            trees[variant] = with_generated(tree, step.action, finished[step.name])
    return trees
