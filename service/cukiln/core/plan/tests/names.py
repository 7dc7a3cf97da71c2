"""How the steps of tests are named. No [kernels] table can have a colon in its name."""

RUNTIME_STEP = "test:runtime"


def run_step(variant: str, test: str) -> str:
    return f"{variant}/test:{test}"


def program_step(variant: str, test: str) -> str:
    return f"{run_step(variant, test)}/program"
