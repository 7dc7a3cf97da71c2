"""The sockets that lead into a sandbox. Reading and writing a supervisor's never hangs."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cukiln_worker.executors.supervised import POLL_SECONDS, TIMEOUT_SECONDS


@contextmanager
def listener_at(path: Path, backlog: int) -> Iterator[socket.socket]:
    """In a workspace, for the sandbox's user."""
    with socket.socket(socket.AF_UNIX) as listener:
        # By descriptor, since a socket's address is too short for a deep workspace.
        folder = os.open(path.parent, os.O_PATH)
        try:
            listener.bind(f"/proc/self/fd/{folder}/{path.name}")
        finally:
            os.close(folder)
        path.chmod(0o666)
        listener.listen(backlog)
        yield listener


def send_to(connection: socket.socket, data: bytes) -> None:
    connection.settimeout(TIMEOUT_SECONDS)
    connection.sendall(data)


def receive_from(connection: socket.socket) -> bytes:
    """Empty if nothing came for a moment. Raises EOFError at the end."""
    connection.settimeout(POLL_SECONDS)
    try:
        data = connection.recv(1 << 18)
    except TimeoutError:
        return b""
    except OSError as error:
        raise EOFError from error
    if not data:
        raise EOFError
    return data
