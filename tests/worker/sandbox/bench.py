"""A workspace with a real executor and toolchain around it."""

import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import Any

import psutil

from cukiln.core.limits import SandboxLimits
from cukiln.core.sandbox import EPOCH
from cukiln.core.toolchains.lock import Lock
from cukiln.folders import recipes_folder
from cukiln.settings import Settings
from cukiln_worker.executors.base import Command, Executor, Exit, Session
from cukiln_worker.roots.installed import InstalledToolchain
from cukiln_worker.roots.provide import provide


@dataclass
class Bench:
    executor: Executor
    toolchain: InstalledToolchain
    workspace: Path
    cancelled: Event = field(default_factory=Event)

    def __post_init__(self) -> None:
        for part in ("src", "out", "tmp"):
            (self.workspace / part).mkdir(parents=True, exist_ok=True)

    def add(self, name: str, text: str) -> None:
        path = self.workspace / "src" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        os.utime(path, (EPOCH, EPOCH))

    def session(self, **limits: Any) -> AbstractContextManager[Session]:
        return self.executor.session(
            self.toolchain, self.workspace, SandboxLimits(**limits), self.cancelled
        )

    def attempt(self, script: str, **limits: Any) -> Exit:
        with self.session(**limits) as session:
            return run(session, Command(["bash", "-c", script]))[0]

    def output(self, script: str) -> str:
        """What a script prints in a session of its own. It must succeed."""
        with self.session() as session:
            result, output = run(session, Command(["bash", "-ec", script]))
        assert result == Exit(0), output
        return output


def run(session: Session, command: Command) -> tuple[Exit, str]:
    output = bytearray()
    return session.run(command, output.extend), output.decode(errors="surrogateescape")


def bundled_lock(name: str) -> Lock:
    return Lock.model_validate_json((recipes_folder() / f"locks/{name}.json").read_bytes())


def installed(name: str) -> InstalledToolchain:
    return provide(bundled_lock(name), Settings(), lambda done, total: None)


def is_running(name: str) -> bool:
    """Whether a process on this machine has that argv[0]."""
    processes = psutil.process_iter(["cmdline"])
    return any((process.info["cmdline"] or [""])[0] == name for process in processes)


def eventually(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 45
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
