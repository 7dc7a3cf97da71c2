"""A program that prints, for `cukiln doctor`, what a local service would lack."""

import json
from collections.abc import Iterator

from cukiln.conda.tools import find_tool
from cukiln.core.problems import CukilnError
from cukiln.settings import load_settings


def _checks() -> Iterator[dict[str, object]]:
    name = "settings"
    try:
        settings = load_settings()
        yield _result(name, True, f"{settings.jobs} jobs, executor {settings.executor}")
        name = "redis"
        if settings.broker_url is None:
            yield _result(name, True, str(find_tool("redis-server", settings)))
    except CukilnError as error:
        yield _result(name, False, error.cause, error.remedy)


def _result(name: str, ok: bool, detail: str, remedy: str = "") -> dict[str, object]:
    return {"check": name, "ok": ok, "detail": detail, "remedy": remedy}


if __name__ == "__main__":
    print(json.dumps(list(_checks())))
