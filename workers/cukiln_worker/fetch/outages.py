"""Tells a host that is down or busy from one that refuses, and waits for it to come back."""

import re
import time
from collections.abc import Callable
from threading import Event
from typing import TypeVar

import httpx

from cukiln.core import rate_limits, wording
from cukiln.core.problems import ServiceError
from cukiln.core.sources.urls import Url

_Done = TypeVar("_Done")
_LONGEST_BACK_OFF = 30
_REMEDY = (
    "Build again when it is back. If it is up, check the URL and the worker's network. "
    "CUKILN_FETCH_RETRY_SECONDS sets how long a worker waits."
)
# 520 and above are Cloudflare's words for a server behind it that is down.
_DOWN = {408, 500, 502, 503, 504, *range(520, 525)}
_GIT_SAYS_DOWN = re.compile(
    rf"(returned error:|HTTP) (429|{'|'.join(map(str, _DOWN))})\b"
    r"|Failed to connect|Connection (refused|reset|timed out)|Could not resolve host|early EOF"
    r"|Empty reply|Operation too slow|transfer closed|unexpected disconnect"
)


class HostDownError(ServiceError):
    """The same fetch may succeed later, after `pause` seconds if the host named a time."""

    def __init__(self, code: str, cause: str, remedy: str = _REMEDY, pause: float = 0) -> None:
        super().__init__(code, cause, remedy)
        self.pause = pause


def check_answer(url: Url, response: httpx.Response) -> None:
    status, headers = response.status_code, response.headers
    if status in _DOWN or rate_limits.is_rate_limit(status, headers):
        pause = rate_limits.pause_asked(status, headers, time.time()) or 0
        asks = f", and asks for a pause of {wording.duration(pause)}" if pause else ""
        raise HostDownError("host-down", f"{url} answered HTTP {status}{asks}.", pause=pause)


def check_error(cause: str, error: Exception) -> None:
    """For an error of httpx or of git. A certificate that is not trusted will stay so."""
    is_lost = isinstance(
        error, httpx.NetworkError | httpx.TimeoutException | httpx.RemoteProtocolError
    )
    if (is_lost or _GIT_SAYS_DOWN.search(str(error))) and "certificate" not in str(error):
        raise HostDownError("host-down", cause) from None


def with_retries(
    fetch: Callable[[], _Done], seconds: float, cancelled: Event, say: Callable[[str], None]
) -> _Done:
    """Gives up when the next pause would end more than `seconds` after the first failure."""
    deadline, tries = None, 0
    while True:
        tries += 1
        try:
            return fetch()
        except HostDownError as error:
            now = time.monotonic()
            deadline = deadline or now + seconds
            pause = max(min(2 ** (tries - 1), _LONGEST_BACK_OFF), error.pause)
            if now + pause <= deadline:
                say(f"{error.cause} Trying again in {wording.duration(pause)}")
                if not cancelled.wait(pause):
                    continue
            cause = f"{error.cause} It was tried {wording.count(tries, 'time')}."
            raise HostDownError(error.code, cause) from None
