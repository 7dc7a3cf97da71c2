"""How the steps of tests and benchmarks are named. No [kernels] table has a colon in its name."""

from cukiln.core.recipe.tests import Test

RUNTIME_STEP = "test:runtime"


def run_step(variant: str, name: str, table: Test) -> str:
    return f"{variant}/{table.noun}:{name}"


def program_step(variant: str, name: str, table: Test) -> str:
    return f"{run_step(variant, name, table)}/program"
