"""Picks the executor that works on this machine. There is no unsandboxed one."""

from cukiln.conda.tools import find_tool
from cukiln.core.problems import ServiceError
from cukiln.settings import Settings
from cukiln_worker.executors.base import Executor
from cukiln_worker.executors.bubblewrap import BubblewrapExecutor


def choose_executor(settings: Settings) -> Executor:
    if settings.executor == "docker":
        return _docker()
    try:
        return BubblewrapExecutor(find_tool("bwrap", settings))
    except ServiceError as first:
        if settings.executor == "bubblewrap":
            raise
        try:
            return _docker()
        except ServiceError as second:
            raise ServiceError(
                "no-executor",
                f"No sandbox works here. {first.cause} {second.cause}",
                f"Set up either bubblewrap or Docker. {first.remedy} {second.remedy}",
            ) from second


def _docker() -> Executor:
    # Most workers never need the SDK, which is slow to import.
    from cukiln_worker.executors.docker_executor import DockerExecutor

    return DockerExecutor()
