"""Picks up what a dead process left: expired leases, and builds that were about to advance."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlalchemy import select
from sqlalchemy.exc import OperationalError

from cukiln.app.builds.advance import advance
from cukiln.app.retention.housekeeping import PackageSaver, collect_if_due
from cukiln.app.service import Service
from cukiln.app.verification import verifying
from cukiln.app.work import leases
from cukiln.core.states import ACTIVE
from cukiln.store.outage import OutageError
from cukiln.store.tables.builds import builds

INTERVAL_SECONDS = 1.0
AMNESTY_SECONDS = 4.0
"""No lease can be renewed while the database is down, so workers get this long once it is back."""
_DUE_SECONDS = 60
_PARTING_SECONDS = 5

log = logging.getLogger(__name__)


class Sweeper:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._lenient_until = time.monotonic() + AMNESTY_SECONDS

    def __call__(self) -> None:
        service = self._service
        try:
            if time.monotonic() > self._lenient_until:
                leases.requeue_expired(service)
            with service.database.read() as connection:
                behind = select(builds.c.seq).where(builds.c.status.in_(ACTIVE), builds.c.dirty)
                stalled = connection.scalars(behind).all()
        except OperationalError:
            self._lenient_until = time.monotonic() + INTERVAL_SECONDS + AMNESTY_SECONDS
            raise
        for seq in stalled:
            with _logging_failure(f"Could not advance build number {seq}"):
                advance(service, seq)
        verifying.sweep(service)


@contextmanager
def sweeping(service: Service) -> Iterator[None]:
    stop, settings = threading.Event(), service.settings

    def repeat(name: str, work: Callable[[], None], seconds: float) -> threading.Thread:
        def loop() -> None:
            while not stop.wait(seconds):
                with _logging_failure(f"The {name} failed"):
                    work()

        thread = threading.Thread(target=loop, name=name, daemon=True)
        thread.start()
        return thread

    sweeper = repeat("sweeper", Sweeper(service), INTERVAL_SECONDS)
    # These take long, and may be cut off at any point.
    if settings.gc_seconds:
        repeat("collector", lambda: collect_if_due(service), min(settings.gc_seconds, _DUE_SECONDS))
    if settings.keeps_packages:
        repeat("package-saver", PackageSaver(service), INTERVAL_SECONDS)
    try:
        yield
    finally:
        stop.set()
        sweeper.join(_PARTING_SECONDS)


@contextmanager
def _logging_failure(what: str) -> Iterator[None]:
    try:
        yield
    except (OperationalError, OutageError) as error:
        log.warning("%s: %s", what, str(error).partition("\n")[0])
    except Exception:
        log.exception(what)
