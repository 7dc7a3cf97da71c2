"""The variables that a driver has beyond its action's. They are in no cache key."""

from cukiln.core import sandbox
from cukiln.core.actions.action import Action

_NO_NETWORK = {
    **dict.fromkeys(("http_proxy", "https_proxy"), f"http://{sandbox.NO_PROXY}"),
    "no_proxy": f"localhost,127.0.0.1,::1,{sandbox.HOSTNAME}",
}


def driver_environment(action: Action, commands_at_once: int) -> dict[str, str]:
    jobs = action.environment.get("MAX_JOBS") or str(commands_at_once)
    parallel = {"MAX_JOBS": jobs, "CMAKE_BUILD_PARALLEL_LEVEL": jobs, "MAKEFLAGS": f"-j{jobs}"}
    return _NO_NETWORK | parallel | action.environment
