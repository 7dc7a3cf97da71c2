"""One container, for one workspace and toolchain, that lives no longer than its worker."""

import os
import socket
from contextlib import suppress
from pathlib import Path

import psutil
from docker import APIClient
from docker.errors import DockerException
from docker.types import DeviceRequest, LogConfig, Mount

from cukiln.core import sandbox
from cukiln.core.limits import MIB, SandboxLimits
from cukiln_worker.executors.docker_stream import DockerStream
from cukiln_worker.executors.supervised import TIMEOUT_SECONDS, supervisor_argv
from cukiln_worker.roots.gpus import Gpu

WORKER_LABEL = "cukiln.worker"
"""Its value is the host name and pid of the worker that made the container."""
ENGINE_ERRORS = (DockerException, OSError)

# Commands run as one fixed user whoever the worker is, so files must change owner. Only the
# supervisor holds these; it drops them all, the bounding set too, before each command.
_SUPERVISOR_CAPABILITIES = [
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "KILL",
    "SETGID",
    "SETPCAP",
    "SETUID",
]
# Room for the supervisors, and for the threads that the engine needs to start one.
_SPARE_TASKS = 32
_SPARE_MEMORY = 8 * MIB


def mounts_of(workspace: Path, shared_sources: Path | None, python: Path | None) -> list[Mount]:
    sources = (shared_sources or workspace / "src").absolute()
    return [
        Mount(sandbox.SOURCES, str(sources), type="bind", read_only=bool(shared_sources)),
        Mount(sandbox.OUTPUTS, str(workspace / "out"), type="bind"),
        Mount("/tmp", str(workspace / "tmp"), type="bind"),
        *([Mount(sandbox.PYTHON, str(python), type="bind", read_only=True)] if python else ()),
    ]


class Container:
    def __init__(
        self,
        api: APIClient,
        image: str,
        mounts: list[Mount],
        limits: SandboxLimits,
        worker: tuple[int, int] | None,
        gpu: Gpu | None,
        *,
        has_cgroup: bool,
    ) -> None:
        self._has_cgroup = has_cgroup
        self._api = api
        self._worker = worker
        self._lifeline: DockerStream | None = None
        memory = limits.memory_bytes + _SPARE_MEMORY
        host_config = api.create_host_config(
            mounts=mounts,
            auto_remove=True,
            read_only=True,
            network_mode="none",
            # The engine writes /etc/hosts and /etc/resolv.conf, by default from the host's.
            extra_hosts={sandbox.HOSTNAME: "127.0.0.1"},
            dns=["127.0.0.1"],
            dns_search=["."],
            cap_drop=["ALL"],
            cap_add=_SUPERVISOR_CAPABILITIES,
            security_opt=["no-new-privileges"],
            ipc_mode="private",
            init=False,
            mem_limit=memory,
            memswap_limit=memory,
            shm_size=limits.memory_bytes,
            pids_limit=limits.processes + _SPARE_TASKS,
            device_requests=[DeviceRequest(device_ids=[gpu.uuid], capabilities=[["gpu"]])]
            if gpu
            else None,
            log_config=LogConfig(type="none"),
        )
        # The first process is a supervisor that gets no request. When its stdin closes, as when
        # the worker dies, it hands the files back and ends, and the engine removes the container.
        self._id: str = api.create_container(
            image,
            self._supervisor(limits),
            hostname=sandbox.HOSTNAME,
            stdin_open=True,
            labels={WORKER_LABEL: f"{socket.gethostname()} {os.getpid()}"},
            host_config=host_config,
            use_config_proxy=False,
        )["Id"]
        try:
            self._lifeline = DockerStream(api.attach_socket(self._id, {"stdin": 1, "stream": 1}))
            api.start(self._id)
        except BaseException:
            self._remove()
            raise

    def start_supervisor(self, limits: SandboxLimits) -> DockerStream:
        started = self._api.exec_create(self._id, self._supervisor(limits), stdin=True)
        return DockerStream(self._api.exec_start(started["Id"], socket=True))

    def discard(self) -> None:
        """Shuts it down cleanly, so that the worker owns the files even if a session died."""
        with suppress(*ENGINE_ERRORS):
            if self._lifeline:
                self._lifeline.send(bytes(4))
            self._api.wait(self._id, timeout=int(TIMEOUT_SECONDS), condition="removed")
        self._remove()

    def _remove(self) -> None:
        if self._lifeline:
            self._lifeline.close()
        with suppress(*ENGINE_ERRORS):
            self._api.remove_container(self._id, force=True)

    def _supervisor(self, limits: SandboxLimits) -> list[str]:
        return supervisor_argv(
            limits, watch_memory=not self._has_cgroup, nproc=0, worker=self._worker
        )


def reap_containers(api: APIClient) -> None:
    """Removes what a worker on this host had made but not started when it was killed."""
    filters = {"label": WORKER_LABEL, "status": ["created", "exited", "dead"]}
    for container in api.containers(all=True, filters=filters):
        host, _, pid = container["Labels"][WORKER_LABEL].rpartition(" ")
        if host == socket.gethostname() and pid.isdigit() and not psutil.pid_exists(int(pid)):
            with suppress(*ENGINE_ERRORS):
                api.remove_container(container["Id"], force=True)
