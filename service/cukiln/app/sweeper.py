"""Picks up what a dead process left: expired leases, and builds that were about to advance."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import select

from cukiln.app import leases, verification
from cukiln.app.advance import advance
from cukiln.app.service import Service
from cukiln.core.states import ACTIVE
from cukiln.store.tables import builds

INTERVAL_SECONDS = 1.0

log = logging.getLogger(__name__)


def sweep(service: Service) -> None:
    leases.requeue_expired(service)
    with service.database.read() as connection:
        behind = select(builds.c.seq).where(builds.c.status.in_(ACTIVE), builds.c.dirty)
        stalled = connection.scalars(behind).all()
    for seq in stalled:
        try:
            advance(service, seq)
        except Exception:
            log.exception("Could not advance build number %s", seq)
    verification.sweep(service)


@contextmanager
def sweeping(service: Service) -> Iterator[None]:
    stop = threading.Event()

    def loop() -> None:
        while not stop.wait(INTERVAL_SECONDS):
            try:
                sweep(service)
            except Exception:
                log.exception("The sweep failed")

    thread = threading.Thread(target=loop, name="sweeper", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
