"""How the steps of tests are named. No [kernels] table can have a colon in its name."""

import re

RUNTIME_STEP = "test:runtime"
_RUN = re.compile(r"[^/]+/test:[^/]+")


def run_step(variant: str, test: str) -> str:
    return f"{variant}/test:{test}"


def program_step(variant: str, test: str) -> str:
    return f"{run_step(variant, test)}/program"


def is_run_step(name: str) -> bool:
    return _RUN.fullmatch(name) is not None
