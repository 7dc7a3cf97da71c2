"""Waits for the Retry-After of a 429 answer, for at most MOST_SECONDS in all."""

import random
import time
from collections.abc import Callable

from cukiln.core.problems import TooManyError

MOST_SECONDS = 30 * 60


class Backoff:
    """For one request."""

    def __init__(self, notify: Callable[[str], None]) -> None:
        self._notify = notify
        self._waited = 0.0

    def wait(self, refusal: TooManyError) -> None:
        if self._waited + refusal.retry_after > MOST_SECONDS:
            raise refusal
        if not self._waited:
            self._notify(f"{refusal.cause} Waiting to retry.")
        # Jitter, so that clients which were refused together do not all retry together.
        pause = refusal.retry_after * random.uniform(1, 1.2)
        time.sleep(pause)
        self._waited += pause
