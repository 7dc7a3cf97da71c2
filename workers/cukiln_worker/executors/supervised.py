"""The worker's end of a session with the supervisor, the program inside every sandbox.

It knows nothing of how the sandbox was started. The supervisor's frames are: R, ready; O, output;
C, CPU time; M, peak memory; X, a command's status; S, the limit that was passed; E, the end, and
whether anything had been left behind.
"""

import struct
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from threading import Event
from typing import Protocol, cast

from cukiln.core import sandbox
from cukiln.core.limits import SandboxLimits
from cukiln.core.problems import RefusedError, ServiceError
from cukiln_worker.executors.base import KILLED, Command, Exit, Stop
from cukiln_worker.roots.root import SUPERVISOR

POLL_SECONDS = 0.05
TIMEOUT_SECONDS = 60.0
"""How long a supervisor may take to start, to take a request, or to end."""

_LIBRARY_PATH = "LD_LIBRARY_PATH"
_HEAD = struct.Struct("<cI")


class Channel(Protocol):
    """The supervisor's stdin and stdout."""

    def send(self, data: bytes) -> None: ...

    def receive(self) -> bytes:
        """Empty if nothing came for POLL_SECONDS. Raises EOFError at the end."""

    def failure(self) -> ServiceError:
        """Why it ended before its time."""


def supervisor_argv(
    limits: SandboxLimits, *, watch_memory: bool, nproc: int, worker: tuple[int, int] | None
) -> list[str]:
    """`worker` is the worker's user and group as the sandbox sees them, or None for root."""
    memory = limits.memory_bytes if watch_memory else 0
    numbers = (memory, limits.processes, limits.output_bytes, nproc, *(worker or (-1, -1)))
    return [SUPERVISOR, *map(str, numbers)]


class SupervisedSession:
    def __init__(
        self,
        channel: Channel,
        limits: SandboxLimits,
        cancelled: Event,
        environment: Mapping[str, str] = {},
    ) -> None:
        """`environment` is for every command. One that sets LD_LIBRARY_PATH only adds to it."""
        self._environment = environment
        self.peak_memory = 0
        self.cpu_seconds = 0.0
        self.is_reusable = False
        """It ended cleanly: it was not stopped, and it left nothing behind."""
        self._channel = channel
        self._cancelled = cancelled
        self._deadline = time.monotonic() + limits.seconds
        self._buffer = bytearray()
        self._stopped: Stop | None = None
        self._ended = False

    @contextmanager
    def opened(self) -> Iterator["SupervisedSession"]:
        try:
            if not self._await(b"R", _discard):
                raise self._channel.failure()
            yield self
        finally:
            self._end(_discard)

    def run(self, command: Command, write: Callable[[bytes], None]) -> Exit:
        request = _encode(command, self._environment)
        if not self._must_stop():
            # If the supervisor is gone, its last frames say why.
            with suppress(OSError):
                self._channel.send(request)
        while not self._must_stop():
            try:
                kind, body = self._take(write)
            except EOFError:
                self._ended = True
                raise self._channel.failure() from None
            if kind == b"X":
                return Exit(int.from_bytes(body, "little"))
        self._end(write)
        return Exit(KILLED, self._stopped)

    def _must_stop(self) -> bool:
        if self._stopped is None and self._cancelled.is_set():
            self._stopped = "cancelled"
        if self._stopped is None and time.monotonic() > self._deadline:
            self._stopped = "time"
        return self._stopped is not None

    def _end(self, write: Callable[[bytes], None]) -> None:
        if not self._ended:
            self._ended = True
            with suppress(OSError):
                self._channel.send(bytes(4))
            self._await(b"E", write)

    def _await(self, wanted: bytes, write: Callable[[bytes], None]) -> bool:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        with suppress(EOFError):
            while time.monotonic() < deadline:
                if self._take(write)[0] == wanted:
                    return True
        return False

    def _take(self, write: Callable[[bytes], None]) -> tuple[bytes, bytes]:
        """Acts on the next frame and returns it; an empty one if it is not whole yet."""
        kind, size = (
            _HEAD.unpack_from(self._buffer) if len(self._buffer) >= _HEAD.size else (b"", 0)
        )
        end = _HEAD.size + size
        if len(self._buffer) < end:
            self._buffer += self._channel.receive()
            return b"", b""
        body = bytes(self._buffer[_HEAD.size : end])
        del self._buffer[:end]
        if kind == b"O":
            write(body)
        elif kind == b"C":
            self.cpu_seconds = int.from_bytes(body, "little") / 1e6
        elif kind == b"M":
            self.peak_memory = int.from_bytes(body, "little")
        elif kind == b"S":
            self._stopped = self._stopped or cast(Stop, body.decode())
        elif kind == b"E":
            self.is_reusable = self._stopped is None and not any(body)
        return kind, body


def _encode(command: Command, fixed: Mapping[str, str]) -> bytes:
    environment = {**sandbox.ENVIRONMENT, **command.environment, **fixed}
    if _LIBRARY_PATH in fixed and (own := command.environment.get(_LIBRARY_PATH)):
        environment[_LIBRARY_PATH] += f":{own}"
    strings = [command.folder, command.stdout, str(len(command.argv)), *command.argv]
    strings += [f"{name}={value}" for name, value in environment.items()]
    if not command.argv or any("\0" in string for string in strings):
        raise RefusedError(
            "bad-command", "A command is empty or contains a NUL byte.", "Correct the recipe."
        )
    body = "".join(f"{string}\0" for string in strings).encode(errors="surrogateescape")
    return struct.pack("<I", len(body)) + body


def _discard(output: bytes) -> None:
    """For output that comes when no command is waited for."""
