"""A child process that is restarted when it dies, and that dies with us however we end."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Self

from cukiln.client.local.launch import python_module

STEADY_SECONDS = 20
MAX_BACKOFF_SECONDS = 10
GRACE_SECONDS = 10
LINES_KEPT = 15

log = logging.getLogger(__name__)


class Child:
    def __init__(
        self, name: str, command: Sequence[str], stop_signal: signal.Signals, quiet: bool = False
    ) -> None:
        """`stop_signal` is the signal that makes it clean up and leave at once.

        The output of a `quiet` child is shown only when it dies.
        """
        self._name = name
        self._command = python_module(
            "cukiln.processes.tether", str(os.getpid()), str(stop_signal.value), *command
        )
        self._stop_signal = stop_signal
        self._quiet = quiet
        self._stopping = threading.Event()
        self._launching = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._started = time.monotonic()
        self._failures = 0
        self._last_output = ""
        # The parent-death signal fires when the starting thread ends, so that thread must last.
        self._monitor = threading.Thread(target=self._keep_running, name=name, daemon=True)

    def __enter__(self) -> Self:
        self._monitor.start()
        return self

    def __exit__(self, *exception: object) -> None:
        with self._launching:
            self._stopping.set()
        for stop_signal in (self._stop_signal, signal.SIGKILL):
            if self._process:
                self._process.send_signal(stop_signal)
            self._monitor.join(GRACE_SECONDS)

    @property
    def trouble(self) -> str | None:
        """Why it does not stay up, once it has failed twice in a row."""
        if self._failures < 2 or time.monotonic() - self._started > STEADY_SECONDS:
            return None
        return f"The {self._name} does not start:\n{self._last_output}"

    def _keep_running(self) -> None:
        while process := self._launch():
            assert process.stdout
            lines = deque[bytes](maxlen=LINES_KEPT)
            relay = threading.Thread(target=self._relay, args=(process.stdout, lines), daemon=True)
            relay.start()
            status = process.wait()
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            relay.join(1)
            if self._stopping.is_set():
                return
            self._last_output = b"".join(lines).decode(errors="replace").strip()
            gave_up = status > 0 and time.monotonic() - self._started < STEADY_SECONDS
            self._failures = self._failures + 1 if gave_up else 0
            if self._quiet:
                log.warning("The %s wrote:\n%s", self._name, self._last_output)
            log.warning("The %s ended with status %s; starting it again.", self._name, status)
            self._stopping.wait(min(0.2 * 2 ** min(self._failures, 10), MAX_BACKOFF_SECONDS))

    def _launch(self) -> subprocess.Popen[bytes] | None:
        with self._launching:
            if self._stopping.is_set():
                return None
            self._started = time.monotonic()
            # In a session of its own, so that Ctrl-C reaches us and we choose the order.
            self._process = subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            return self._process

    def _relay(self, output: IO[bytes], lines: deque[bytes]) -> None:
        with output:
            for line in output:
                lines.append(line)
                if not (self._quiet or self._stopping.is_set()):
                    with suppress(OSError):
                        os.write(sys.stderr.fileno(), line)
