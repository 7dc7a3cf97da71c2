"""An API process's periodic chores, such as picking up what a dead process left."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlalchemy import select

from cukiln.app.engine.advance import advance
from cukiln.app.engine.heartbeats import requeue_expired
from cukiln.app.pipeline import STAGES
from cukiln.app.retention.housekeeping import PackageSaver, collect_if_due
from cukiln.app.service import Service
from cukiln.app.verification import verifying
from cukiln.core.states import ACTIVE
from cukiln.store.outage import OutageError
from cukiln.store.tables.builds import builds

INTERVAL_SECONDS = 1.0
GRACE_SECONDS = 4.0
"""No lease can be renewed while the database is down, so workers get this long once it is back."""
_GC_CHECK_SECONDS = 60
_SHUTDOWN_SECONDS = 5
log = logging.getLogger(__name__)


class LeaseExpiry:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._lenient_until = time.monotonic() + GRACE_SECONDS

    def __call__(self) -> None:
        try:
            self._service.database.probe()
            if time.monotonic() > self._lenient_until:
                requeue_expired(self._service)
        except OutageError:
            self._lenient_until = time.monotonic() + INTERVAL_SECONDS + GRACE_SECONDS
            raise


class StalledBuilds:
    """Advances a build that stood still for a whole sweep, since until then its waker may."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._behind: set[tuple[int, int, int]] = set()

    def __call__(self) -> None:
        behind = select(*builds.c["seq", "revision", "wakeups"]).where(builds.c.dirty)
        with self._service.database.read() as connection:
            rows = connection.execute(behind.where(builds.c.status.in_(ACTIVE)))
            before, self._behind = self._behind, set(map(tuple, rows))
        for seq, *_ in sorted(before & self._behind):
            with _logging_failure(f"Could not advance build number {seq}"):
                advance(self._service, STAGES, seq)
        for stage in STAGES:
            stage.sweep(self._service)


@contextmanager
def sweeping(service: Service) -> Iterator[None]:
    """Each chore has a thread of its own, so that a slow one delays no other."""
    stop, settings = threading.Event(), service.settings

    def repeat(
        name: str, work: Callable[[], None], seconds: float = INTERVAL_SECONDS
    ) -> threading.Thread:
        def loop() -> None:
            while not stop.wait(seconds):
                with _logging_failure(f"The chore {name} failed"):
                    work()

        thread = threading.Thread(target=loop, name=name, daemon=True)
        thread.start()
        return thread

    quick = [
        repeat("leases", LeaseExpiry(service)),
        repeat("builds", StalledBuilds(service)),
        repeat("verifications", lambda: verifying.conclude_ended(service)),
    ]
    # These take long, and may be cut off at any point.
    if settings.gc_seconds:
        repeat("gc", lambda: collect_if_due(service), min(settings.gc_seconds, _GC_CHECK_SECONDS))
    if settings.keeps_packages:
        repeat("packages", PackageSaver(service))
    try:
        yield
    finally:
        stop.set()
        for thread in quick:
            thread.join(_SHUTDOWN_SECONDS)


@contextmanager
def _logging_failure(what: str) -> Iterator[None]:
    try:
        yield
    except OutageError as error:
        log.warning("%s: %s", what, str(error.__cause__ or error).partition("\n")[0])
    except Exception:
        log.exception(what)
