"""Prints, as JSON, whether a sandbox can be had on this machine and how to get one."""

import json

from cukiln.core.problems import CukilnError
from cukiln.settings import load_settings
from cukiln_worker.executors.choose import choose_executor


def check_sandbox() -> dict[str, object]:
    try:
        executor = choose_executor(load_settings())
    except CukilnError as error:
        return {"check": "sandbox", "ok": False, "detail": error.cause, "remedy": error.remedy}
    executor.close()
    return {"check": "sandbox", "ok": True, "detail": executor.name, "remedy": ""}


if __name__ == "__main__":
    print(json.dumps([check_sandbox()]))
