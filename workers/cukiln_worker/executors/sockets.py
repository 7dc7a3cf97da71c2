"""Reading and writing a supervisor's socket without ever hanging on it."""

import socket

from cukiln_worker.executors.supervised import POLL_SECONDS, TIMEOUT_SECONDS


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
