"""A real terminal, with `cukiln` as its foreground job."""

import fcntl
import os
import re
import select
import struct
import termios
import time
from contextlib import contextmanager

_SECONDS = 300


class Terminal:
    def __init__(self):
        self.master, self.slave = os.openpty()
        self.process, self._unread = None, ""

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, pattern):
        """Returns what was shown up to the end of the match."""
        deadline = time.monotonic() + _SECONDS
        while not (found := re.search(pattern, self._unread)):
            has_ended = self.process.poll() is not None
            if select.select([self.master], [], [], 0.1)[0]:
                self._unread += os.read(self.master, 1 << 16).decode(errors="replace")
            else:
                assert not has_ended, self._unread
                assert time.monotonic() < deadline, self._unread
        shown, self._unread = self._unread[: found.end()], self._unread[found.end() :]
        return shown

    @property
    def settings(self):
        return termios.tcgetattr(self.slave)


@contextmanager
def in_a_terminal(user, *arguments, rows=24, columns=80, **options):
    terminal = Terminal()
    terminal.resize(rows, columns)
    terminal.first_settings = terminal.settings
    terminal.process = user.start(
        *arguments,
        **dict.fromkeys(("stdin", "stdout", "stderr"), terminal.slave),
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        **options,
    )
    try:
        yield terminal
    finally:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.master)
        os.close(terminal.slave)
