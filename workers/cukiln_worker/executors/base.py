"""What every executor offers: the canonical sandbox, with limits, for a series of commands."""

import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import Literal, Protocol

from cukiln.core import sandbox
from cukiln.core.limits import SandboxLimits
from cukiln.core.problems import RefusedError
from cukiln.core.toolchains.lock import Lock
from cukiln_worker.roots.gpus import Gpu
from cukiln_worker.roots.installed import InstalledToolchain

Stop = Literal["time", "memory", "processes", "output", "cancelled"]
KILLED = 128 + signal.SIGKILL
"""The exit status of a command that was killed."""
EXECUTOR_FOR = {"host": "bubblewrap", "image": "docker"}
"""The kinds of toolchain that only one executor can run."""


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    folder: str = sandbox.SOURCES
    environment: Mapping[str, str] = field(default_factory=dict)
    """Added to the canonical environment."""
    stdout: str = ""
    """A file of the sandbox that takes stdout, which then is no part of the command's output."""


@dataclass(frozen=True)
class Exit:
    status: int
    stopped: Stop | None = None
    """Set when the sandbox was killed; it then runs nothing more."""


class Session(Protocol):
    """One sandbox. The limits hold for all its commands together."""

    @property
    def peak_memory(self) -> int: ...

    @property
    def cpu_seconds(self) -> float:
        """Of all its processes that have ended."""

    def run(self, command: Command, write: Callable[[bytes], None]) -> Exit:
        """Runs to the end with no stdin, passing stdout and stderr to `write` as they come."""


class Executor(Protocol):
    @property
    def name(self) -> str: ...

    def prepare(self, toolchain: InstalledToolchain, announce: Callable[[str], None]) -> None:
        """Does ahead of time, and announces, the slow work of a toolchain's first session."""

    def session(
        self,
        toolchain: InstalledToolchain,
        workspace: Path,
        limits: SandboxLimits,
        cancelled: Event,
        gpu: Gpu | None = None,
        shared_sources: Path | None = None,
    ) -> AbstractContextManager[Session]:
        """Mounts the workspace's src, out and tmp writable. No process outlives the session.

        Of this machine's GPUs it shows `gpu` alone, with the driver's libraries.
        `shared_sources` takes the place of the workspace's src, and is read-only.
        """

    def close(self) -> None:
        """Removes whatever was kept between sessions."""


def require_fit(lock: Lock, executor: str) -> None:
    needed = EXECUTOR_FOR.get(lock.kind, executor)
    if needed != executor:
        raise RefusedError(
            "wrong-executor",
            f"The toolchain {lock.name} runs only under {needed}, which no worker uses.",
            f"Set CUKILN_EXECUTOR={needed} for the service or for one of its workers.",
        )
