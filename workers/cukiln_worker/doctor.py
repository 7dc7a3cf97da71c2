"""Prints, as JSON, whether this machine can have a sandbox, and which workspaces are stuck."""

import json

from cukiln.core.problems import CukilnError
from cukiln.folders import home_folder
from cukiln.settings import load_settings
from cukiln_worker.executors.choose import choose_executor
from cukiln_worker.jobs.removal import set_aside_in


def check_sandbox() -> dict[str, object]:
    try:
        executor = choose_executor(load_settings())
    except CukilnError as error:
        return {"check": "sandbox", "ok": False, "detail": error.cause, "remedy": error.remedy}
    executor.close()
    return {"check": "sandbox", "ok": True, "detail": executor.name, "remedy": ""}


def check_workspaces() -> list[dict[str, object]]:
    remedy = "Remove it, as root if need be. The worker's log says why it could not."
    return [
        {"check": "workspace", "ok": False, "detail": f"{path} was set aside", "remedy": remedy}
        for path in set_aside_in(home_folder() / "work")
    ]


if __name__ == "__main__":
    print(json.dumps([check_sandbox(), *check_workspaces()]))
