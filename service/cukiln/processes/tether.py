"""A program: given `PARENT SIGNAL COMMAND…`, it execs COMMAND, which gets SIGNAL if PARENT dies.

A process of its own, since code between fork and exec is unsafe in a parent that has threads.
"""

import ctypes
import os
import signal
import sys

PR_SET_PDEATHSIG = 1


def main() -> None:
    parent, stop_signal, *command = sys.argv[1:]
    # An ignored signal stays ignored across exec, and a shell ignores SIGINT for `command &`.
    for inherited in (signal.SIGINT, signal.SIGTERM):
        signal.signal(inherited, signal.SIG_DFL)
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(int(stop_signal)), 0, 0, 0)
    if os.getppid() == int(parent):
        try:
            os.execv(command[0], command)
        except OSError as error:
            sys.exit(f"{command[0]} cannot be run: {error.strerror}.")


if __name__ == "__main__":
    main()
