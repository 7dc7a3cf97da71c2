"""The canonical sandbox from Docker: a container is kept, and each session is one exec in it."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Event

import docker
from docker.errors import APIError
from docker.types import Mount

from cukiln.core.limits import SandboxLimits
from cukiln.core.problems import ServiceError
from cukiln.store.outage import says_disk_full
from cukiln_worker.executors.base import Session, require_fit
from cukiln_worker.executors.docker_container import (
    ENGINE_ERRORS,
    Container,
    mounts_of,
    reap_containers,
)
from cukiln_worker.executors.docker_image import provide_image
from cukiln_worker.executors.docker_stream import DockerStream
from cukiln_worker.executors.supervised import SupervisedSession
from cukiln_worker.roots.gpus import Gpu
from cukiln_worker.roots.installed import InstalledToolchain

_REMEDY = (
    "Start Docker with `sudo systemctl start docker` and join its group with "
    "`sudo usermod -aG docker $USER`, or set DOCKER_HOST."
)
_FULL_DISK_REMEDY = "Free some space on Docker's disk; `docker system df` shows what takes it."

# An engine unpacks an imported image before it answers.
_ANSWER_SECONDS = 900
_Place = tuple[Path, Path, bool]
"""A workspace, a toolchain's root, and whether the sources are shared."""
_Shape = tuple[object, ...]
"""What else is fixed when a container is made."""


@contextmanager
def engine_errors(attempt: str) -> Iterator[None]:
    try:
        yield
    except ENGINE_ERRORS as error:
        cause = f"Docker could not {attempt}: {error}."
        if says_disk_full(cause):
            raise ServiceError("disk-full", cause, _FULL_DISK_REMEDY) from error
        raise ServiceError("sandbox-lost", cause, _REMEDY) from error


class DockerExecutor:
    name = "docker"

    def __init__(self) -> None:
        """Raises ServiceError unless an engine answers."""
        try:
            self._api = docker.from_env(timeout=_ANSWER_SECONDS).api
            engine = self._api.info()
            reap_containers(self._api)
        except ENGINE_ERRORS as error:
            raise ServiceError("no-docker", f"Docker does not answer: {error}.", _REMEDY) from error
        rootless = "name=rootless" in (engine.get("SecurityOptions") or ())
        # A rootless engine without cgroup v2 and systemd ignores limits, and says nothing.
        self._has_cgroup = engine.get("CgroupDriver") != "none" and bool(engine.get("MemoryLimit"))
        self._worker: tuple[int, int] | None = None
        if os.geteuid():
            # A rootless engine shows its user to a container as root.
            self._worker = (0, 0) if rootless else (os.geteuid(), os.getegid())
        # A session pops its container from here, so threads share none and need no lock.
        self._idle: dict[_Place, tuple[_Shape, Container]] = {}
        self._prepared: set[Path] = set()

    def prepare(self, toolchain: InstalledToolchain, announce: Callable[[str], None]) -> None:
        require_fit(toolchain.lock, self.name)
        if toolchain.root not in self._prepared:
            with engine_errors("make the toolchain's image"):
                provide_image(self._api, toolchain, announce)
            self._prepared.add(toolchain.root)

    @contextmanager
    def session(
        self,
        toolchain: InstalledToolchain,
        workspace: Path,
        limits: SandboxLimits,
        cancelled: Event,
        gpu: Gpu | None = None,
        shared_sources: Path | None = None,
    ) -> Iterator[Session]:
        require_fit(toolchain.lock, self.name)
        workspace = workspace.absolute()
        mounts = mounts_of(workspace, shared_sources, toolchain.python)
        inodes = ((mount["Source"], Path(mount["Source"]).stat().st_ino) for mount in mounts)
        place = (workspace, toolchain.root, bool(shared_sources))
        shape = (limits.memory_bytes, limits.processes, gpu, *inodes)
        with engine_errors("start a sandbox"):
            container, stream = self._start(toolchain, mounts, limits, gpu, place, shape)
        session = SupervisedSession(stream, limits, cancelled)
        try:
            with closing(stream), session.opened():
                yield session
        finally:
            if session.is_reusable:
                self._idle[place] = (shape, container)
            else:
                container.discard()

    def close(self) -> None:
        while self._idle:
            _, (_, container) = self._idle.popitem()
            container.discard()
        self._api.close()

    def _start(
        self,
        toolchain: InstalledToolchain,
        mounts: list[Mount],
        limits: SandboxLimits,
        gpu: Gpu | None,
        place: _Place,
        shape: _Shape,
    ) -> tuple[Container, DockerStream]:
        if kept := self._idle.pop(place, None):
            kept_shape, container = kept
            try:
                if kept_shape == shape:
                    return container, container.start_supervisor(limits)
            except APIError:
                pass  # Someone removed it, or the engine was restarted: make another.
            container.discard()
        image = provide_image(self._api, toolchain)
        container = Container(
            self._api, image, mounts, limits, self._worker, gpu, has_cgroup=self._has_cgroup
        )
        try:
            return container, container.start_supervisor(limits)
        except BaseException:
            container.discard()
            raise
