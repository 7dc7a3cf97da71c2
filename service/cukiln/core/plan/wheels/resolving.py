"""The steps that pin a Python environment. A worker runs them itself, with the network."""

from cukiln.core import sandbox
from cukiln.core.actions.action import Action
from cukiln.core.plan.steps import Plan, Step
from cukiln.core.request import Request
from cukiln.core.sources.tree import Tree
from cukiln.core.states import StepRole
from cukiln.core.toolchains.choice import unresolved_lock
from cukiln.core.wheels.pinning import Query, cuda_of

BUILD_STEP = "requirements"
RESOLUTION = f"{sandbox.OUTPUTS}/resolution.json"

_TOOLS = ("build>=1", "auditwheel>=6.2", "patchelf", "wheel")
"""What our own programs need. They are pinned with the rest, as they decide the wheel's bytes."""


def needs_resolving(request: Request) -> bool:
    return bool(request.recipe.wheel and not request.python)


def build_query(request: Request) -> Query:
    table, name = request.recipe.wheel, request.toolchain_name
    assert table
    is_bundled_by_name = "toolchain" not in request.open_choices and not unresolved_lock(name)
    return Query(
        python=table.python[0],
        requires=tuple(sorted({*table.requires, *_TOOLS})),
        torch=next(iter(table.torch), None),
        cuda=cuda_of(name.removeprefix("cuda-")) if is_bundled_by_name else None,
    )


def plan_resolve(plan: Plan, name: str, query: Query) -> Plan:
    action = Action(
        kind="resolve",
        toolchain="",
        tree=plan.keep_tree(Tree()),
        argv=(query.model_dump_json(exclude_defaults=True),),
        outputs=(RESOLUTION,),
    )
    plan.add(Step(name=name, variant="", action=action, role=StepRole.REQUIREMENTS))
    return plan
