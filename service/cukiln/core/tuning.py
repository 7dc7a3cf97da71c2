"""What `tune` asks of a request."""

from collections.abc import Sized

from cukiln.core.problems import Problem, RefusedError
from cukiln.core.recipe.schema import Recipe
from cukiln.core.request import BuildRequest

DROPPED = "variant-dropped"
_UNTESTED = Problem(
    "warning",
    "tuned-untested",
    "The recipe has no tests, so a variant that is fast because it is wrong may win.",
    "Add a [tests.NAME] table.",
)


def for_tuning(
    recipe: Recipe, asked: BuildRequest, variants: Sized
) -> tuple[Recipe, tuple[Problem, ...]]:
    """Without the checks that are for one chosen variant, and would fail the whole matrix."""
    if not recipe.benchmarks:
        cause = "Tuning ranks variants by the recipe's benchmarks, and it has none."
        raise RefusedError("no-benchmark", cause, "Add a [benchmarks.NAME] table.")
    if len(variants) < 2:
        cause = "Tuning needs at least two variants."
        raise RefusedError(
            "nothing-to-tune", cause, "Give a flag several values, as in --flag TILE=32,64,128."
        )
    for name in ("only", "baseline", "publish"):
        if getattr(asked, name):
            raise RefusedError(
                "bad-request", f"--{name} cannot be used when tuning.", "Leave it out."
            )
    unchecked = recipe.model_copy(update={"gates": None, "must_equal": ()})
    return unchecked, () if recipe.tests else (_UNTESTED,)
