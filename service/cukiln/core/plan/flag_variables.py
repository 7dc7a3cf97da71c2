"""How the flags that have an `env` reach the steps of a build."""

from collections.abc import Collection

from cukiln.core.actions.action import Action
from cukiln.core.compilers.nvcc import ADDED_FLAGS, parse, with_added_flags
from cukiln.core.compilers.nvcc_archs import ARCH_OPTIONS
from cukiln.core.flags.variants import environment_of
from cukiln.core.problems import RefusedError
from cukiln.core.request import Request
from cukiln.core.sandbox import SOURCES


def flag_variables(request: Request, variant: str, without: Collection[str] = ()) -> dict[str, str]:
    """Flags that share one of nvcc's own variables add up. Any other takes only one value."""
    values = request.variants[variant]
    declared = {name: flag for name, flag in request.recipe.flags.items() if name not in without}
    if not request.traits.passes_flag_variables:
        return environment_of(values, declared)
    found: dict[str, str] = {}
    for name, flag in declared.items():
        for variable, value in environment_of(values, {name: flag}).items():
            if variable in found and variable in ADDED_FLAGS:
                found[variable] += f" {value}"
            elif found.setdefault(variable, value) != value:
                raise RefusedError(
                    "impossible-flags",
                    f"In {variant}, {name} and another flag give {variable} different values.",
                    "Set only one of them, or give each an `env` of its own.",
                )
    return found


def compile_variables(
    request: Request, variant: str, without: Collection[str] = ()
) -> dict[str, str]:
    """For a compile that cukiln itself plans."""
    found = (
        flag_variables(request, variant, without) if request.traits.passes_flag_variables else {}
    )
    added = parse(with_added_flags((), found), SOURCES)
    if not added.options.keys().isdisjoint(ARCH_OPTIONS):
        raise RefusedError(
            "impossible-flags",
            f"In {variant}, a flag's `env` gives nvcc an arch, which would override the request's "
            "archs.",
            "Name archs with --arch, or list the flag in `without_flags`.",
        )
    return found


def link_variables(request: Request, variant: str) -> dict[str, str]:
    """For a link that cukiln plans. It has its own archs and no source, so those options go."""
    found = flag_variables(request, variant) if request.traits.passes_flag_variables else {}
    for name in found.keys() & set(ADDED_FLAGS):
        added = parse(with_added_flags((), {name: found[name]}), SOURCES)
        found[name] = " ".join(added.without("x", "optf", *ARCH_OPTIONS))
    return found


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
