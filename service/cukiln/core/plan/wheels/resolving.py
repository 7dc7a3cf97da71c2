"""The steps that pin a Python environment. A worker runs them itself, with the network."""

from cukiln.core import sandbox
from cukiln.core.actions.action import Action
from cukiln.core.plan.steps import Plan, Step
from cukiln.core.request import Request
from cukiln.core.sources.tree import Tree
from cukiln.core.states import StepRole
from cukiln.core.wheels.pinning import Query, query_for

BUILD_STEP = "requirements"
QUERY = "query.json"
"""The only file of the step's tree. The worker reads this; the step's argv is only for display."""
RESOLUTION = f"{sandbox.OUTPUTS}/resolution.json"


def needs_resolving(request: Request) -> bool:
    return bool(request.recipe.wheel and not request.python)


def build_query(request: Request) -> Query:
    table, name = request.recipe.wheel, request.toolchain_name
    assert table
    return query_for(table, None if request.toolchain_follows_torch else name)


def plan_resolve(plan: Plan, name: str, query: Query) -> Plan:
    action = Action(
        kind="resolve",
        toolchain="",
        tree=plan.keep_tree(Tree({QUERY: plan.keep_file(query.model_dump_json())})),
        argv=(f"python={query.python}", *query.requires),
        outputs=(RESOLUTION,),
    )
    plan.add(Step(name=name, variant="", action=action, role=StepRole.REQUIREMENTS))
    return plan


def dependencies_step(variant: str, *, with_test_requires: bool = False) -> str:
    """The name of the step that pins what a built wheel needs to run, or to be tested."""
    return f"{variant}/test-dependencies" if with_test_requires else f"{variant}/dependencies"
