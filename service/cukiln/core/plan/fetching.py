"""The steps that bring sources in. A worker runs them itself, with the network and no sandbox."""

from collections.abc import Mapping

from pydantic import BaseModel

from cukiln.core import sandbox
from cukiln.core.actions.action import Action
from cukiln.core.plan.steps import Plan, Step
from cukiln.core.problems import Problem
from cukiln.core.request import Fetch, Request
from cukiln.core.sources.tree import Tree
from cukiln.core.states import StepRole

FETCHED = f"{sandbox.OUTPUTS}/fetched.json"


class Fetched(BaseModel):
    """What a fetch step leaves at FETCHED."""

    tree: str
    """A download that is not unpacked is the only file of its tree."""
    commit: str | None = None
    warnings: list[Problem] = []


def plan_fetches(request: Request, fetches: Mapping[str, Fetch]) -> Plan:
    plan = Plan(is_last=False)
    for name, fetch in fetches.items():
        action = Action(
            kind="fetch",
            toolchain="",
            tree=plan.keep_tree(Tree()),
            argv=_argv(fetch.model_copy(update={"untrusted": request.untrusted})),
            outputs=(FETCHED,),
        )
        plan.add(Step(name=name, variant="", action=action, role=StepRole.SOURCE))
    return plan


def _argv(fetch: Fetch) -> tuple[str, ...]:
    fields = fetch.model_dump(exclude_defaults=True)
    return tuple(f"{name}={value}" for name, value in fields.items())


def fetch_of(action: Action) -> Fetch:
    return Fetch.model_validate(dict(word.split("=", 1) for word in action.argv))
