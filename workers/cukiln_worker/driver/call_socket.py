"""The worker's end of the socket on which a driver's compilers call. See programs/worker_link.h."""

import io
import socket
import struct
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from cukiln.core.actions.action import Result
from cukiln.core.limits import MIB
from cukiln.core.sources.tree import Entry
from cukiln.store.blobs import BlobLostError, BlobStore
from cukiln_worker.compile.streams import Streams
from cukiln_worker.executors.sockets import listener_at

SHIM_SOURCE = Path(__file__).with_name("shim.c")
_NAME = ".cukiln-calls"
_LARGEST_REQUEST = 8 * MIB
_LARGEST_REPORT = 64 * MIB
_LARGE_FILE = MIB // 2
_MOST_CALLERS = 512
_FRAME, _SIZE, _REPORT = struct.Struct("<cQ"), struct.Struct("<Q"), struct.Struct("<6Q")


@dataclass(frozen=True)
class Invocation:
    program: str
    """`nvcc`, or the real path of a host compiler."""
    name: str
    """By which it was called."""
    folder: str
    arguments: tuple[str, ...]
    environment: dict[str, str]
    mapped: frozenset[int]
    """The inodes under /src that a process of the sandbox may be writing through a memory map."""


class Report(NamedTuple):
    """Of a run in place."""

    exit_status: int
    peak_memory: int
    cpu_seconds: float
    streams: Streams
    trace: bytes | None
    """None if it was too large, and then so may the streams have been."""


class CallerLeftError(Exception):
    """It was killed, or the driver has ended."""


class Caller:
    """A process that waits for its answer. Any method may raise CallerLeftError."""

    def __init__(self, channel: socket.socket, stream: io.BufferedReader, blobs: BlobStore) -> None:
        self._channel, self._stream, self._blobs = channel, stream, blobs

    def request(self) -> Invocation | None:
        """None for a call that an action cannot hold: too long, or not UTF-8."""
        request = self._message(_LARGEST_REQUEST)
        try:
            program, folder, inodes, count, *rest = request.decode().split("\0")[:-1]
            (name, *arguments), variables = rest[: int(count)], rest[int(count) :]
            mapped = frozenset(map(int, inodes.split()))
        except ValueError:
            return None
        environment = {key: value for key, _, value in (each.partition("=") for each in variables)}
        invocation = Invocation(program, name, folder, tuple(arguments), environment, mapped)
        return invocation if len(request) < _LARGEST_REQUEST else None

    def pass_through(self, arguments: Sequence[str] = ()) -> None:
        """Has it run in place, with these arguments if they are not its own."""
        self._send(_frame_of_words(b"L", arguments))

    def run_in_parts(self, parts: Sequence[Sequence[str]], output: str) -> None:
        """Has it make these calls instead: compiles that each end with an object, then a link."""
        turn = zlib.crc32(output.encode())
        words = (turn, *(word for part in parts for word in (len(part), *part)))
        self._send(_frame_of_words(b"S", words))

    def run_in_place(self, *, is_traced: bool) -> Report:
        """The caller then waits for `release`."""
        self._send(_FRAME.pack(b"R", is_traced))
        report = self._message(_LARGEST_REPORT)
        if len(report) < _REPORT.size:
            raise CallerLeftError
        status, memory, microseconds, *sizes = _REPORT.unpack_from(report)
        parts = io.BytesIO(report[_REPORT.size :])
        stdout, stderr, trace = (parts.read(min(size, _LARGEST_REPORT)) for size in sizes)
        is_whole = len(report) < _LARGEST_REPORT
        streams = Streams(stdout, stderr)
        return Report(status, memory, microseconds / 1e6, streams, trace if is_whole else None)

    def release(self) -> None:
        self._send(_frame(b"X"))

    def deliver(self, result: Result, written: Callable[[Mapping[str, Entry]], None]) -> bool:
        """Sends it a result's files, output and status. False, with nothing sent, if one is lost.

        `written` is called with the large files once they are written, while the caller waits.
        """
        if not (result.has_streams or result.problem):
            return False
        blobs = self._blobs
        try:
            files = [(p, e, blobs.path(e.content)) for p, e in result.outputs.items() if e.is_file]
            log = blobs.get(result.log) if result.log else b""
        except BlobLostError:
            return False
        for path, entry, stored in files:
            kind = b"E" if entry.kind == "executable" else b"F"
            self._send(_frame(b"P", path.encode()) + _FRAME.pack(kind, entry.size))
            with stored.open("rb") as content, _as_caller_left():
                self._channel.sendfile(content)
        if large := {path: entry for path, entry, _ in files if entry.size > _LARGE_FILE}:
            self._send(_frame(b"A"))
            self._message(0)
            written(large)
        stdout, stderr = Streams.from_log(log, result.stdout_bytes or 0)
        if result.problem:
            stderr += f"nvcc fatal   : {result.problem.message}\n".encode()
        status = _FRAME.pack(b"X", 0 if result.succeeded else result.exit_status or 1)
        self._send(_frame(b"1", stdout) + _frame(b"2", stderr) + status)
        return True

    def _send(self, data: bytes) -> None:
        with _as_caller_left():
            self._channel.sendall(data)

    def _message(self, most: int) -> bytes:
        """Its first `most` bytes."""
        (size,) = _SIZE.unpack(self._exactly(_SIZE.size))
        body = self._exactly(min(size, most))
        for left in range(size - len(body), 0, -MIB):
            self._exactly(min(left, MIB))
        return body

    def _exactly(self, size: int) -> bytes:
        with _as_caller_left():
            if len(data := self._stream.read(size)) < size:
                raise CallerLeftError
        return data


def _frame(kind: bytes, body: bytes = b"") -> bytes:
    return _FRAME.pack(kind, len(body)) + body


def _frame_of_words(kind: bytes, words: Iterable[object]) -> bytes:
    return _frame(kind, "".join(f"{word}\0" for word in words).encode())


@contextmanager
def _as_caller_left() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CallerLeftError from error


@contextmanager
def listening(tmp: Path, blobs: BlobStore, answer: Callable[[Caller], None]) -> Iterator[None]:
    """Serves each call on a thread of its own, and waits for them all. `tmp` is the sandbox's."""
    room = threading.Semaphore(_MOST_CALLERS)
    serving: dict[socket.socket, threading.Thread] = {}

    def serve(channel: socket.socket) -> None:
        try:
            with channel, channel.makefile("rb") as stream, suppress(CallerLeftError):
                answer(Caller(channel, stream, blobs))
        finally:
            del serving[channel]
            room.release()

    def accept() -> None:
        with suppress(OSError):
            while room.acquire():
                channel = listener.accept()[0]
                thread = serving[channel] = threading.Thread(target=serve, args=(channel,))
                thread.start()

    with listener_at(tmp / _NAME, _MOST_CALLERS) as listener:
        (accepting := threading.Thread(target=accept, daemon=True)).start()
        try:
            yield
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            room.release()
            accepting.join()
            for channel, thread in serving.copy().items():
                with suppress(OSError):
                    channel.shutdown(socket.SHUT_RDWR)
                thread.join()
