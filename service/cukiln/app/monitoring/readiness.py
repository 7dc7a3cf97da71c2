"""Whether this process can reach all that a build needs."""

import logging
import threading
import time
from collections.abc import Callable

from cukiln.app.service import Service

FRESH_SECONDS = 1

log = logging.getLogger(__name__)


class Readiness:
    """/readyz needs no token, so only one probe runs at a time, and its result is cached."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._probe_lock = threading.Lock()
        self._fresh_until = 0.0
        self._unusable: list[str] | None = None

    def unusable_parts(self) -> list[str]:
        if self._probe_lock.acquire(blocking=self._unusable is None):
            try:
                if time.monotonic() >= self._fresh_until:
                    self._unusable = self._probe_all()
                    self._fresh_until = time.monotonic() + FRESH_SECONDS
            finally:
                self._probe_lock.release()
        return self._unusable or []

    def _probe_all(self) -> list[str]:
        probes = {
            "database": self._service.database.probe,
            "blob store": self._service.blobs.probe,
            "broker": self._service.broker.probe,
        }
        return [part for part, probe in probes.items() if not _passes(part, probe)]


def _passes(part: str, probe: Callable[[], object]) -> bool:
    try:
        probe()
    except Exception as error:
        log.warning("The %s cannot be used: %s", part, error)
        return False
    return True
