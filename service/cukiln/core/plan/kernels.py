"""Plans the [kernels] tables, and refuses a request that leaves something with nothing to build."""

from collections.abc import Mapping, Sequence

from cukiln.core.plan.outputs import HOST_CODE_OUTPUTS, TablePlanner
from cukiln.core.plan.steps import LeftOut, Plan
from cukiln.core.plan.units import Unit, find_units
from cukiln.core.problems import Problem, RefusedError
from cukiln.core.request import Request
from cukiln.core.sources import globs
from cukiln.core.sources.tree import Tree
from cukiln.core.toolchains.arch import Arch


def plan_kernels(plan: Plan, request: Request, trees: Mapping[str, Tree]) -> None:
    """`trees` holds each variant's sources, with what its generators made."""
    tables, by_digest = request.recipe.kernels, {tree.digest: tree for tree in trees.values()}
    wanted = [
        (variant, name)
        for variant in trees
        for name, table in tables.items()
        if table.is_for(request.variants[variant])
    ]
    found = {
        (digest, name): list(
            find_units(name, tables[name], by_digest[digest], request.recipe.flags)
        )
        for digest, name in dict.fromkeys((trees[variant].digest, name) for variant, name in wanted)
    }
    _check_only(request.only, [unit.path for units in found.values() for unit in units])
    if request.only:
        chosen = globs.by_path_or_name(request.only)
        found = {key: [unit for unit in units if chosen(unit.path)] for key, units in found.items()}
    for (_, name), units in found.items():
        for unit in units:
            built = unit.archs_among(request.parsed_archs)
            plan.left_out.update(
                LeftOut(name, str(arch), unit.path)
                for arch in request.parsed_archs
                if arch not in built
            )
    for variant, name in wanted:
        tree = trees[variant]
        TablePlanner(plan, request, variant, name, tree).plan(found[tree.digest, name])
    for (_, name), units in found.items():
        _warn_of_unbuilt_sources(plan, request, name, units)
    _check_archs(plan, request, [unit for units in found.values() for unit in units])


def _warn_of_unbuilt_sources(
    plan: Plan, request: Request, name: str, units: Sequence[Unit]
) -> None:
    links = HOST_CODE_OUTPUTS.intersection(request.recipe.kernels[name].outputs)
    if not links and (unbuilt := [unit.path for unit in units if not unit.path.endswith(".cu")]):
        cause = f"kernels.{name} has no output for host code, so {unbuilt[0]} is not built."
        remedy = "Add object, archive, shared or program to its `outputs`."
        plan.warnings.append(Problem("warning", "source-not-built", cause, remedy))


def _check_only(patterns: Sequence[str], paths: Sequence[str]) -> None:
    for pattern in patterns:
        if not any(map(globs.by_path_or_name([pattern]), paths)):
            raise RefusedError(
                "no-match",
                f"--only `{pattern}` matches none of the {len(set(paths)):,} kernel sources.",
                f"It must match a whole path or file name, such as {', '.join(paths[:2])}.",
            )


def _check_archs(plan: Plan, request: Request, units: Sequence[Unit]) -> None:
    planned = {cell.arch for cell in plan.cells}
    offered = sorted({arch for unit in units for arch in unit.allowed or ()})
    # A few sources need not cover all of the recipe's own archs.
    is_narrowed = bool(planned and request.only) and request.archs == request.recipe.archs
    for arch in request.parsed_archs:
        if not is_narrowed and planned.isdisjoint((str(arch), str(arch.ptx))):
            raise RefusedError(
                "nothing-to-build",
                f"The recipe builds none of the chosen sources for {arch}.",
                f"They are for {', '.join(map(str, offered))}: ask for those archs."
                if offered and arch.real not in offered
                else "Leave that arch out, or add an output that can contain its kind of code "
                "(machine code or PTX).",
            )
        specific = Arch(arch.number, "a")
        missed = [
            unit.path
            for unit in units
            if unit.allowed
            and specific in unit.allowed
            and not unit.archs_among(request.parsed_archs)
        ]
        if missed:
            plan.warnings.append(
                Problem(
                    "warning",
                    "arch-needs-suffix",
                    f"{len(set(missed))} source(s), such as {missed[0]}, are for {specific} only, "
                    f"and the request says {arch}, so they were left out.",
                    f"Ask for {specific.target} to build them.",
                )
            )
