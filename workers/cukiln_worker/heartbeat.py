"""Tells the service that a worker's jobs are alive, and how far they are."""

import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from cukiln.protocol.coordinator import Coordinator
from cukiln.protocol.messages import Progress
from cukiln.store.outage import OutageError
from cukiln_worker.jobs.job import Job

_SECONDS = 1.0
log = logging.getLogger(__name__)


class Heartbeat:
    """Renewal has a thread of its own, since a report waits for the blob store and for builds."""

    def __init__(self, coordinator: Coordinator, jobs: Mapping[str, Job], lease: float) -> None:
        """`jobs` is the worker's own table of them, by token."""
        self._coordinator, self._jobs, self._lease_seconds = coordinator, jobs, lease
        self._reported: dict[str, Progress] = {}

    def start(self) -> None:
        renewals = min(_SECONDS, self._lease_seconds / 4)
        for work, seconds in ((self._renew, renewals), (self._report, _SECONDS)):
            threading.Thread(target=self._repeat, args=(work, seconds), daemon=True).start()

    def _repeat(self, work: Callable[[Sequence[Job]], None], seconds: float) -> None:
        while True:
            time.sleep(seconds)
            try:
                if jobs := list(self._jobs.values()):
                    work(jobs)
            except OutageError as error:
                log.warning("The heartbeat failed: %s", error)
            except Exception:
                log.exception("The heartbeat failed")

    def _renew(self, jobs: Sequence[Job]) -> None:
        lost = self._coordinator.renew([job.lease for job in jobs])
        for job in jobs:
            if job.lease.token in lost:
                job.cancelled.set()

    def _report(self, jobs: Sequence[Job]) -> None:
        tokens = (job.lease.token for job in jobs)
        self._reported = {token: self._reported.get(token, Progress()) for token in tokens}
        for job in jobs:
            progress = Progress(job.meter.activity, tuple(job.log.pieces()), job.meter.outlook())
            if progress != self._reported[job.lease.token]:
                # Its build may be busy, and the others need not wait for that.
                with suppress(OutageError):
                    self._coordinator.report(job.lease, progress)
                    self._reported[job.lease.token] = progress
