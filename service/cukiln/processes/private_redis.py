"""The broker of a service that was given none: a Redis on a unix socket that keeps nothing."""

import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cukiln.conda.tools import find_tool
from cukiln.core.problems import ServiceError
from cukiln.processes.child import Child
from cukiln.protocol.broker import redis_socket
from cukiln.settings import Settings

START_SECONDS = 30


@contextmanager
def private_redis(settings: Settings, notify: Callable[[str], None]) -> Iterator[Child]:
    address = redis_socket(settings)
    address.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    options = {
        "port": "0",
        "unixsocket": str(address),
        "unixsocketperm": "600",
        "dir": str(address.parent),
        "save": "",
        "appendonly": "no",
        "maxmemory-policy": "noeviction",
        "loglevel": "warning",
    }
    command = [_program(settings, notify)]
    command += [word for name, value in options.items() for word in (f"--{name}", value)]
    # Killed outright: on a clean exit it unlinks the socket, which may be its successor's by then.
    with Child("private Redis", command, signal.SIGKILL, quiet=True) as child:
        deadline = time.monotonic() + START_SECONDS
        while not _answers(address):
            if child.trouble or time.monotonic() > deadline:
                raise ServiceError(
                    "redis-failed",
                    child.trouble or f"The private Redis does not answer on {address}.",
                    "Fix that, or set CUKILN_BROKER_URL to a Redis of your own.",
                )
            time.sleep(0.01)
        yield child


def _program(settings: Settings, notify: Callable[[str], None]) -> str:
    # An installed Redis is found at once. If this takes a second, it is being downloaded.
    delay = threading.Timer(1, notify, ["Installing Redis; this happens only once."])
    delay.start()
    try:
        return str(find_tool("redis-server", settings))
    finally:
        delay.cancel()


def _answers(address: Path) -> bool:
    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(1)
        connection.connect(str(address))
        connection.sendall(b"PING\r\n")
        return connection.recv(16).startswith(b"+PONG")
    return False
