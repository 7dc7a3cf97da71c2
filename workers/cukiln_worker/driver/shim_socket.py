"""The worker's end of the shim's socket. The frames are described in shim.c."""

import os
import socket
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from cukiln.core.actions.action import Result
from cukiln.core.limits import MIB
from cukiln.store.blobs import BlobLostError, BlobStore
from cukiln_worker.compile.streams import Streams

SHIM_SOURCE = Path(__file__).with_name("shim.c")
_NAME = ".cukiln-nvcc"
_LARGEST_REQUEST = 8 * MIB
_MOST_CALLERS = 512
_HEAD = struct.Struct("<cQ")


@dataclass(frozen=True)
class Asked:
    folder: str
    arguments: tuple[str, ...]
    environment: dict[str, str]
    mapped: frozenset[int]
    """The inodes under /src that a process of the sandbox may be writing through a memory map."""


@dataclass(frozen=True)
class Answer:
    result: Result | None = None
    """None has the shim run nvcc in place."""
    arguments: tuple[str, ...] = ()
    """For a run in place, where they are not the caller's own."""


Answerer = Callable[[Asked], Answer]
"""Blocks until the compile ends."""


@contextmanager
def listening(tmp: Path, blobs: BlobStore, answer: Answerer) -> Iterator[None]:
    """Serves each call on a thread of its own. `tmp` is the sandbox's /tmp."""
    room = threading.Semaphore(_MOST_CALLERS)

    def serve(caller: socket.socket) -> None:
        try:
            with caller, suppress(OSError):
                asked = _receive(caller)
                _send(caller, blobs, answer(asked) if asked else Answer())
        finally:
            room.release()

    def accept() -> None:
        with suppress(OSError):
            while room.acquire():
                threading.Thread(target=serve, args=(listener.accept()[0],), daemon=True).start()

    with socket.socket(socket.AF_UNIX) as listener:
        # By descriptor, since a socket's address is too short for a deep workspace.
        folder = os.open(tmp, os.O_PATH)
        try:
            listener.bind(f"/proc/self/fd/{folder}/{_NAME}")
        finally:
            os.close(folder)
        (tmp / _NAME).chmod(0o666)
        listener.listen(_MOST_CALLERS)
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield
        finally:
            listener.shutdown(socket.SHUT_RDWR)


def _receive(caller: socket.socket) -> Asked | None:
    """None for a call that an action cannot hold: too long, or not UTF-8."""
    with caller.makefile("rb") as stream:
        request = stream.read(_LARGEST_REQUEST)
    try:
        folder, inodes, count, *rest = request.decode().split("\0")[:-1]
        arguments, variables = rest[: int(count)], rest[int(count) :]
        mapped = frozenset(map(int, inodes.split()))
    except ValueError:
        return None
    pairs = (variable.partition("=") for variable in variables)
    asked = Asked(folder, tuple(arguments), {name: value for name, _, value in pairs}, mapped)
    return asked if len(request) < _LARGEST_REQUEST else None


def _send(caller: socket.socket, blobs: BlobStore, answer: Answer) -> None:
    def frame(kind: bytes, body: bytes) -> None:
        caller.sendall(_HEAD.pack(kind, len(body)) + body)

    result, in_place = answer.result, "".join(f"{word}\0" for word in answer.arguments).encode()
    if result is None or not (result.has_streams or result.problem):
        frame(b"L", in_place)
        return
    try:
        files = [(p, e, blobs.path(e.content)) for p, e in result.outputs.items() if e.is_file]
        said = Streams.from_log(
            blobs.get(result.log) if result.log else b"", result.stdout_bytes or 0
        )
    except BlobLostError:
        frame(b"L", in_place)
        return
    for path, entry, stored in files:
        frame(b"P", path.encode())
        caller.sendall(_HEAD.pack(b"E" if entry.kind == "executable" else b"F", entry.size))
        with stored.open("rb") as content:
            caller.sendfile(content)
    frame(b"1", said.stdout)
    frame(b"2", said.stderr)
    if result.problem:
        frame(b"2", f"nvcc fatal   : {result.problem.message}\n".encode())
    caller.sendall(_HEAD.pack(b"X", 0 if result.succeeded else result.exit_status or 1))
