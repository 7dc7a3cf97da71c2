"""How the flags that have an `env` reach the compiles and links that cukiln itself plans."""

from collections.abc import Collection

from cukiln.core.actions.action import Action
from cukiln.core.compilers.nvcc import ADDED_FLAGS, with_added_flags
from cukiln.core.flags.variants import environment_of
from cukiln.core.request import Request


def flag_variables(request: Request, variant: str, without: Collection[str] = ()) -> dict[str, str]:
    if not request.traits.passes_flag_variables:
        return {}
    declared = {name: flag for name, flag in request.recipe.flags.items() if name not in without}
    return environment_of(request.variants[variant], declared)


def spelled_out(action: Action) -> Action:
    """An nvcc command with the options of nvcc's own variables in their places.

    Only then can it be replayed phase by phase, and does planning see an option such as -rdc.
    """
    if action.environment.keys().isdisjoint(ADDED_FLAGS):
        return action
    program, *words = action.argv
    return action.changed(
        argv=(program, *with_added_flags(words, action.environment)),
        environment={k: v for k, v in action.environment.items() if k not in ADDED_FLAGS},
    )
