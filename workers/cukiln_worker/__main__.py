"""Starts a worker with the settings in the environment. SIGTERM drains it; a second stops it."""

import argparse
import logging
import os
import signal
import sys

from cukiln.app.service import Service
from cukiln.core.problems import CukilnError
from cukiln.settings import load_settings
from cukiln_worker.worker import Worker


def main() -> int:
    parser = argparse.ArgumentParser(prog="cukiln worker")
    parser.add_argument("--jobs", type=int)
    jobs = parser.parse_args().jobs
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s %(message)s")
    logging.getLogger("celery").setLevel(logging.WARNING)
    try:
        settings = load_settings()
        settings = settings.model_copy(update={"jobs": jobs or settings.jobs})
        worker = Worker(Service.open(settings, joining=True))
    except CukilnError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_status
    signal.signal(signal.SIGTERM, lambda *_: worker.stop(at_once=worker.is_draining))
    signal.signal(signal.SIGINT, lambda *_: worker.stop(at_once=True))
    return worker.serve()


if __name__ == "__main__":
    status = main()
    logging.shutdown()
    # Celery's threads may be blocked on a broker that is gone.
    os._exit(status)
