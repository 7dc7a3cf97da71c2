"""Starts a worker with the settings in the environment. SIGTERM drains it; a second stops it."""

import argparse
import logging
import os
import signal

from cukiln import logs
from cukiln.app.coordinator import DatabaseCoordinator
from cukiln.app.service import Service
from cukiln.core.problems import CukilnError
from cukiln.open_files import raise_open_files_limit
from cukiln.settings import load_settings
from cukiln_worker.worker import Worker

log = logging.getLogger("cukiln_worker")


def main() -> int:
    parser = argparse.ArgumentParser(prog="cukiln worker")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--log-format")
    parser.add_argument("--log-level")
    given = {name: value for name, value in vars(parser.parse_args()).items() if value}
    raise_open_files_limit()
    try:
        settings = logs.settled(load_settings().model_copy(update=given))
        logs.configure(settings)
        service = Service.open(settings, joining=True)
        worker = Worker(settings, DatabaseCoordinator(service), service.blobs, service.broker)
    except CukilnError as error:
        log.error("%s", error)
        return error.exit_status
    signal.signal(signal.SIGTERM, lambda *_: worker.stop(at_once=worker.is_draining))
    signal.signal(signal.SIGINT, lambda *_: worker.stop(at_once=True))
    return worker.serve()


if __name__ == "__main__":
    status = main()
    logging.shutdown()
    # Celery's threads may be blocked on a broker that is gone.
    os._exit(status)
