"""Runs a command in a session with this process's standard streams.

See roots/programs/terminal.c for the other end. Where stdin and stdout are a terminal, the command
gets one of its own, and every key goes to that, Ctrl-C included. Otherwise it gets three pipes.
"""

import fcntl
import os
import select
import signal
import socket
import termios
import threading
import tty
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from cukiln.core.limits import MIB
from cukiln_worker.executors.base import Command, Exit, Session
from cukiln_worker.executors.sockets import listener_at
from cukiln_worker.roots.root import TERMINAL, TERMINAL_SOCKET

_STDIN, _STDOUT, _STDERR = range(3)
_POLL_SECONDS = 0.02
_CHUNK_BYTES = 1 << 16
_MOST_AFTER_THE_END = 2 * MIB
"""More than a pipe holds. A process that was left in the background may write for ever."""


def is_interactive() -> bool:
    return os.isatty(_STDIN) and os.isatty(_STDOUT)


def run_attached(
    session: Session, command: Command, workspace: Path, stop: threading.Event
) -> Exit:
    """`stop` is the event that cancels the session."""
    has_terminal = is_interactive()
    kinds = "".join("t" if has_terminal and os.isatty(stream) else "p" for stream in range(3))
    command = replace(command, argv=[TERMINAL, kinds, *command.argv])
    with (
        listener_at(workspace / TERMINAL_SOCKET[1:], 1) as listener,
        ThreadPoolExecutor(1) as pool,
        ExitStack() as held,
    ):
        running = pool.submit(session.run, command, _complain)
        held.callback(stop.set)
        while not running.done():
            if select.select([listener], [], [], _POLL_SECONDS)[0]:
                channel = held.enter_context(listener.accept()[0])
                ends = socket.recv_fds(channel, 1, 3)[1]
                if has_terminal:
                    held.enter_context(_joined_to(ends[_STDIN]))
                channel.send(b"!")
                _relay(ends, kinds, running.done)
        return running.result()


@contextmanager
def _joined_to(inner: int) -> Iterator[None]:
    """The inner terminal takes the user's settings and size. The user's then only passes bytes."""

    def resize(*_: object) -> None:
        with suppress(OSError):
            fcntl.ioctl(
                inner, termios.TIOCSWINSZ, fcntl.ioctl(_STDIN, termios.TIOCGWINSZ, bytes(8))
            )

    settings, earlier = termios.tcgetattr(_STDIN), signal.signal(signal.SIGWINCH, resize)
    termios.tcsetattr(inner, termios.TCSANOW, settings)
    resize()
    # Not a flush, which would drop what was typed ahead.
    tty.setraw(_STDIN, termios.TCSADRAIN)
    try:
        yield
    finally:
        signal.signal(signal.SIGWINCH, earlier)
        with suppress(termios.error):
            termios.tcsetattr(_STDIN, termios.TCSADRAIN, settings)


def _relay(ends: list[int], kinds: str, has_ended: Callable[[], bool]) -> None:
    feeding = (ends[_STDIN], kinds[_STDIN] == "p", has_ended)
    threading.Thread(target=_feed, args=feeding, daemon=True).start()
    # A terminal is read once, though it stands for both.
    outputs = {ends[_STDOUT]: _STDOUT} | ({ends[_STDERR]: _STDERR} if kinds[_STDERR] == "p" else {})
    room = _MOST_AFTER_THE_END
    while room > 0:
        is_over = has_ended()
        ready = select.select(list(outputs), [], [], 0 if is_over else _POLL_SECONDS)[0]
        if is_over and not ready:
            return
        for end in ready:
            chunk = _read(end)
            room -= len(chunk) * is_over
            if not (chunk and _write(outputs[end], chunk)):
                # As after `| head`. The command then learns that nobody reads.
                del outputs[end]
                os.close(end)


def _feed(end: int, is_pipe: bool, has_ended: Callable[[], bool]) -> None:
    with suppress(OSError):
        while not has_ended():
            if not select.select([_STDIN], [], [], _POLL_SECONDS)[0]:
                continue
            if not ((chunk := _read(_STDIN)) and _write(end, chunk)):
                break
    if is_pipe:
        os.close(end)


def _complain(output: bytes) -> None:
    """For what goes wrong before the command has its own streams."""
    _write(_STDERR, output)


def _read(descriptor: int) -> bytes:
    """Empty at the end, which a terminal reports as an error."""
    try:
        return os.read(descriptor, _CHUNK_BYTES)
    except OSError:
        return b""


def _write(descriptor: int, data: bytes) -> bool:
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            select.select([], [descriptor], [])
        except OSError:
            return False
    return True
