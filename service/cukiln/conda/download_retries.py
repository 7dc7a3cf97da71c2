"""How long a package's download waits for a server that is down.

Installs start from many places, so the caller sets the time once, with `retrying_downloads`.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event
from typing import NamedTuple

from cukiln.network.retries import HostDownError, retry_while_down

BRIEF_SECONDS = 3
"""For a caller that has another way to the packages, or comes back later."""
_POLL_SECONDS = 0.1
log = logging.getLogger(__name__)

_given_up_until: dict[str, float] = {}
"""By server. Without it, each of a build's steps would wait the whole time again."""


class Retries(NamedTuple):
    seconds: float
    cancelled: Event

    def run(self, attempt: Callable[[], str], server: str, stopped: Event) -> str:
        """`stopped` ends a pause too. It is set when the install has failed elsewhere."""

        def wait(error: HostDownError, pause: float) -> None:
            log.warning("%s Trying again in %.1f s", error.cause, pause)
            until = time.monotonic() + pause
            while time.monotonic() < until:
                if self.cancelled.wait(_POLL_SECONDS) or stopped.is_set():
                    raise error

        known = _given_up_until.get(server, 0)
        try:
            done = retry_while_down(attempt, 0 if time.monotonic() < known else self.seconds, wait)
        except HostDownError:
            if not (self.cancelled.is_set() or stopped.is_set()):
                _given_up_until[server] = max(known, time.monotonic() + self.seconds)
            raise
        _given_up_until.pop(server, None)
        return done


_current = ContextVar[Retries]("download_retries")


def current_retries() -> Retries:
    return _current.get(Retries(BRIEF_SECONDS, Event()))


@contextmanager
def retrying_downloads(seconds: float, cancelled: Event | None = None) -> Iterator[None]:
    token = _current.set(Retries(seconds, cancelled or Event()))
    try:
        yield
    finally:
        _current.reset(token)
