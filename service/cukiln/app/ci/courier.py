"""The API's thread that sends the outbox's notices, and gives workers projects' forge tokens."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from cukiln.app.ci import grants, outbox
from cukiln.app.service import Service
from cukiln.store.database import Record

INTERVAL_SECONDS = 0.5
MOST_SENDERS = 8
_GRACE_SECONDS = 3

log = logging.getLogger(__name__)


class _Courier:
    """Each notice is sent by a thread of its own, so that a silent forge holds up no other."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._senders: dict[threading.Thread, Record] = {}
        self._renewed = time.monotonic()
        self._wake = threading.Event()
        self._is_stopping = False

    def run(self) -> None:
        while not self._is_stopping:
            try:
                grants.answer(self._service)
                self._keep_leases()
                self._start_senders()
            except Exception:
                log.exception("Could not process the outbox")
            self._wake.wait(INTERVAL_SECONDS)
            self._wake.clear()
        # What is still in flight after this is sent again when its lease ends.
        deadline = time.monotonic() + _GRACE_SECONDS
        for sender in self._senders:
            sender.join(max(deadline - time.monotonic(), 0))

    def stop(self) -> None:
        self._is_stopping = True
        self._wake.set()

    def _keep_leases(self) -> None:
        self._senders = {thread: n for thread, n in self._senders.items() if thread.is_alive()}
        if time.monotonic() - self._renewed > self._service.settings.lease_seconds / 4:
            self._renewed = time.monotonic()
            if self._senders:
                outbox.renew(self._service, self._senders.values())

    def _start_senders(self) -> None:
        while len(self._senders) < MOST_SENDERS and (notice := outbox.claim(self._service)):
            sender = threading.Thread(target=self._send, args=(notice,), daemon=True)
            self._senders[sender] = notice
            sender.start()

    def _send(self, notice: Record) -> None:
        # Imported late, so that a service without projects never loads httpx.
        from cukiln.app.ci.sending import send

        try:
            send(self._service, notice)
        except Exception:
            log.exception("Could not record what came of notice %s", notice.id)
        self._wake.set()


@contextmanager
def running(service: Service) -> Iterator[None]:
    courier = _Courier(service)
    thread = threading.Thread(target=courier.run, name="courier", daemon=True)
    thread.start()
    try:
        yield
    finally:
        courier.stop()
        thread.join()
