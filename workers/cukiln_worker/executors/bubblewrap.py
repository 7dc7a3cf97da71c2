"""The canonical sandbox from user namespaces: one bwrap for each session, and no daemon."""

import os
import re
import signal
import socket
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event

from cukiln.core import sandbox
from cukiln.core.limits import SandboxLimits
from cukiln.core.problems import ServiceError
from cukiln_worker.executors.base import Session, require_fit
from cukiln_worker.executors.sockets import receive_from, send_to
from cukiln_worker.executors.supervised import SupervisedSession, supervisor_argv
from cukiln_worker.roots.gpus import WSL, Gpu
from cukiln_worker.roots.installed import InstalledToolchain
from cukiln_worker.roots.root import DRIVER

# No --die-with-parent, which would tie the sandbox to the thread that started it. The supervisor
# ends when its socket does, and as it is the first process, all others end with it.
_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--as-pid-1", "--cap-drop", "ALL"),
    *("--uid", str(sandbox.UID), "--gid", str(sandbox.UID), "--hostname", sandbox.HOSTNAME),
)
_KEEP_SETPCAP = ("--cap-add", "CAP_SETPCAP")
_KERNEL_FOLDERS = ("--proc", "/proc", "--dev", "/dev")
_REMEDY = (
    "Allow user namespaces: on Ubuntu 24.04 and later with "
    "`sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`, elsewhere with "
    "`sudo sysctl -w user.max_user_namespaces=15000 kernel.unprivileged_userns_clone=1`."
)


class BubblewrapExecutor:
    name = "bubblewrap"

    def __init__(self, bwrap: Path) -> None:
        """Raises ServiceError unless a sandbox really starts here."""
        self._start = [str(bwrap), *_ISOLATION]
        # bubblewrap before 0.8 lacks these, and a container may forbid the first.
        if self._start_error("--disable-userns") is None:
            self._start.append("--disable-userns")
        elif (reason := self._start_error()) is not None:
            cause = f"bubblewrap cannot make a sandbox here: {reason}."
            raise ServiceError("no-user-namespaces", cause, _REMEDY)
        # The supervisor uses this to finish emptying the bounding set, and then gives it up: see
        # programs/capabilities.c. A setuid bubblewrap refuses to leave any capability.
        if self._start_error(*_KEEP_SETPCAP) is None:
            self._start += _KEEP_SETPCAP
        self._sizes_tmpfs = self._start_error("--size", "4096", "--tmpfs", "/dev/shm") is None

    def prepare(self, toolchain: InstalledToolchain, announce: Callable[[str], None]) -> None:
        require_fit(toolchain.lock, self.name)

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
        worker = (sandbox.UID, sandbox.UID) if os.geteuid() else None
        nproc = 2 * limits.processes + 16 if _counts_processes_by_namespace() else 0
        argv = [
            *self._start,
            *("--ro-bind", str(toolchain.root), "/"),
            *(_added_folder(toolchain.root, gpu.wsl_folder, WSL) if gpu and gpu.wsl_folder else ()),
            *("--ro-bind", str(toolchain.prefix), sandbox.TOOLCHAIN),
            *(word for source, at in toolchain.binds for word in ("--ro-bind", str(source), at)),
            *(("--ro-bind", str(toolchain.python), sandbox.PYTHON) if toolchain.python else ()),
            "--ro-bind" if shared_sources else "--bind",
            *(str(shared_sources or workspace / "src"), sandbox.SOURCES),
            *("--bind", str(workspace / "out"), sandbox.OUTPUTS),
            *("--bind", str(workspace / "tmp"), "/tmp"),
            *_KERNEL_FOLDERS,
            *(_gpu_mounts(gpu) if gpu else ()),
            *(("--size", str(limits.memory_bytes)) if self._sizes_tmpfs else ()),
            *("--tmpfs", "/dev/shm", "--remount-ro", "/dev", "--chdir", "/"),
            *supervisor_argv(limits, watch_memory=True, nproc=nproc, worker=worker),
        ]
        environment = {"LD_LIBRARY_PATH": DRIVER, "CUDA_VISIBLE_DEVICES": gpu.uuid} if gpu else {}
        channel = _Bwrap(argv)
        try:
            with SupervisedSession(channel, limits, cancelled, environment).opened() as session:
                yield session
        finally:
            channel.close()

    def close(self) -> None:
        """Nothing is kept between sessions."""

    def _start_error(self, *options: str) -> str | None:
        mounts = ("--ro-bind", "/", "/", *_KERNEL_FOLDERS)
        argv = [*self._start, *mounts, *options, "/bin/sh", "-c", ":"]
        try:
            result = subprocess.run(argv, env={}, stdin=subprocess.DEVNULL, capture_output=True)
        except OSError as error:
            return str(error)
        return result.stderr.decode(errors="replace").strip() if result.returncode else None


def _gpu_mounts(gpu: Gpu) -> Iterator[str]:
    for device in gpu.devices:
        yield from ("--dev-bind", str(device), str(device))
    yield from ("--tmpfs", DRIVER)
    for library in gpu.libraries:
        yield from ("--ro-bind", str(library), f"{DRIVER}/{library.name}")
    yield from ("--remount-ro", DRIVER)


def _added_folder(root: Path, source: Path, at: Path) -> Iterator[str]:
    """The read-only root has no mount point for it, so its nearest folder is put together anew."""
    inside = next(folder for folder in at.parents if (root / folder.relative_to("/")).is_dir())
    yield from ("--tmpfs", str(inside))
    for entry in (root / inside.relative_to("/")).iterdir():
        how = ("--symlink", entry.readlink()) if entry.is_symlink() else ("--ro-bind", entry)
        yield from map(str, (*how, inside / entry.name))
    yield from ("--ro-bind", str(source), str(at), "--remount-ro", str(inside))


class _Bwrap:
    def __init__(self, argv: list[str]) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            # A session of its own keeps the terminal away, and gives a group to kill.
            self._process = subprocess.Popen(
                argv,
                env={},
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.PIPE,
                start_new_session=True,
            )

    def send(self, data: bytes) -> None:
        send_to(self._socket, data)

    def receive(self) -> bytes:
        return receive_from(self._socket)

    def failure(self) -> ServiceError:
        said = self.close() or f"status {self._process.returncode}"
        return ServiceError(
            "sandbox-lost",
            f"The bubblewrap sandbox exited unexpectedly: {said}.",
            "Try again; `cukiln doctor` checks this machine.",
        )

    def close(self) -> str:
        """Returns bwrap's stderr."""
        self._socket.close()
        if self._process.returncode is not None:
            return ""
        try:
            _, errors = self._process.communicate(timeout=5)
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            _, errors = self._process.communicate()
        return errors.decode(errors="replace").strip()


def _counts_processes_by_namespace() -> bool:
    """Before Linux 5.14, RLIMIT_NPROC also counts all that the user runs outside the sandbox."""
    return [int(part) for part in re.findall(r"\d+", os.uname().release)[:2]] >= [5, 14]
