"""Counts this process's requests in memory, and adds them to the database now and then."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from cukiln.app.access import audit
from cukiln.app.engine import tallies
from cukiln.app.service import Service

STORE_SECONDS = 5
_FORGET_SECONDS = 3600

log = logging.getLogger(__name__)


class Traffic:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._amounts: tallies.Amounts = {}
        self._lock = threading.Lock()

    def count(self, amounts: tallies.Amounts) -> None:
        with self._lock:
            for key, amount in amounts.items():
                self._amounts[key] = self._amounts.get(key, 0) + amount

    def store(self) -> None:
        with self._lock:
            amounts, self._amounts = self._amounts, {}
        if not amounts:
            return
        try:
            with self._service.database.write() as connection:
                tallies.add(connection, amounts)
        except Exception as error:
            self.count(amounts)
            log.warning("Could not store the counts of requests: %s", error)

    @contextmanager
    def storing_periodically(self) -> Iterator[None]:
        """Also drops old audit entries."""
        stop = threading.Event()
        thread = threading.Thread(target=self._loop, args=(stop,), name="traffic", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join(1)

    def _loop(self, stop: threading.Event) -> None:
        forget_at = 0.0
        while not stop.wait(STORE_SECONDS):
            self.store()
            if time.monotonic() >= forget_at:
                forget_at = time.monotonic() + _FORGET_SECONDS
                try:
                    audit.forget_old(self._service)
                except Exception as error:
                    log.warning("Could not drop old audit entries: %s", error)
        self.store()
