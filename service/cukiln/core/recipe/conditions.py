"""Leaves in a recipe only the tables that some variant of the request has."""

from collections.abc import Collection, Mapping

from cukiln.core.problems import RefusedError, suggest
from cukiln.core.recipe.fields import Conditional
from cukiln.core.recipe.schema import Recipe

_SECTIONS = ("kernels", "tests", "benchmarks")


def for_variants(recipe: Recipe, variants: Collection[Mapping[str, bool | str]]) -> Recipe:
    for flag in sorted(recipe.conditions - recipe.flags.keys()):
        remedy = f"{suggest(flag, recipe.flags)} Or declare it, as [flags.{flag}]."
        raise RefusedError(
            "unknown-flag",
            f"`when` names {flag!r}, which is not a flag of the recipe.",
            remedy.strip(),
        )
    if recipe.gates and recipe.gates.slower and not recipe.benchmarks:
        cause = "The gate `slower` has nothing to measure, because the recipe has no benchmark."
        raise RefusedError("no-benchmark", cause, "Add a [benchmarks.NAME] table.")

    def kept(tables: Mapping[str, Conditional]) -> dict[str, Conditional]:
        return {name: table for name, table in tables.items() if any(map(table.is_for, variants))}

    changes: dict[str, object] = {name: kept(getattr(recipe, name)) for name in _SECTIONS}
    if recipe.kernels and not changes["kernels"]:
        cause = "Every [kernels] table has a `when`, and its flag is off."
        raise RefusedError("nothing-to-build", cause, "Turn one on with --flag.")
    if recipe.gates and not changes["benchmarks"]:
        changes["gates"] = recipe.gates.model_copy(update={"slower": None})
    return recipe.model_copy(update=changes) if recipe.conditions else recipe
