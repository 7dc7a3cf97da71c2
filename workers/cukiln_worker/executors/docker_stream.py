"""The stdin and output of a process in a container, over a connection to the engine."""

import socket
import struct
from contextlib import suppress
from typing import Any

from cukiln.core.problems import ServiceError
from cukiln_worker.executors.sockets import receive_from, send_to

_HEAD = struct.Struct(">BxxxI")
_STDOUT = 1


class DockerStream:
    def __init__(self, attached: Any) -> None:
        """`attached` is what the SDK returns for a socket: one, or a file that wraps one."""
        self._attached = attached
        self._socket: socket.socket = getattr(attached, "_sock", attached)
        self._buffer = bytearray()
        self._said = b""

    def send(self, data: bytes) -> None:
        send_to(self._socket, data)

    def receive(self) -> bytes:
        self._buffer += receive_from(self._socket)
        output = bytearray()
        while len(self._buffer) >= _HEAD.size:
            stream, size = _HEAD.unpack_from(self._buffer)
            end = _HEAD.size + size
            if len(self._buffer) < end:
                break
            body = self._buffer[_HEAD.size : end]
            del self._buffer[:end]
            if stream == _STDOUT:
                output += body
            else:
                self._said = (self._said + body)[-1000:]
        return bytes(output)

    def failure(self) -> ServiceError:
        said = self._said.decode(errors="replace").strip() or "its container was stopped"
        return ServiceError(
            "sandbox-lost",
            f"The Docker sandbox exited unexpectedly: {said}.",
            "Try again; `docker info` shows whether the engine is healthy.",
        )

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        # The SDK hangs the HTTP response on the socket, and that holds it open.
        if response := getattr(self._attached, "_response", None):
            response.close()
        self._socket.close()
