"""`python -m cukiln.processes`: the service, as `cukiln serve` or a client starts it."""

import argparse
import logging
import os
import signal
import sys

from cukiln.client.local.fingerprint import fingerprint
from cukiln.core.problems import CukilnError
from cukiln.open_files import raise_open_files_limit
from cukiln.processes.home import claim
from cukiln.processes.reporting import LogReporter, PipeReporter, Reporter

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m cukiln.processes")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--no-worker", action="store_true")
    parser.add_argument("--background", action="store_true")
    given = parser.parse_args()
    raise_open_files_limit()
    reporter = PipeReporter() if given.background else Reporter()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    # Until the API runs, a signal ends the start by unwinding it.
    for stop_signal in STOP_SIGNALS:
        signal.signal(stop_signal, _exit_cleanly)
    # Taken before the code is loaded, so that an edit in between counts as a change.
    started_with = fingerprint()
    try:
        from cukiln import logs
        from cukiln.settings import load_settings

        settings = logs.settled(load_settings(), background=given.background)
        logs.configure(settings)
        if settings.log_format == "json" and not given.background:
            reporter = LogReporter()
        if lock := claim(settings.home, foreground=not given.background):
            # A duplicate that is never closed: the home is ours until the process is gone.
            os.dup(lock.fileno())
            from cukiln.processes.supervisor import Options, supervise

            options = Options(
                given.host, given.port, not given.no_worker, given.background, started_with
            )
            supervise(settings, options, lock, reporter)
    except CukilnError as error:
        reporter.failed(error)
        return error.exit_status
    except Exception:
        logging.exception("The service failed.")
        return CukilnError.exit_status
    return 0


def _exit_cleanly(*_: object) -> None:
    for stop_signal in STOP_SIGNALS:
        signal.signal(stop_signal, signal.SIG_IGN)
    sys.exit(0)


if __name__ == "__main__":
    sys.exit(main())
