"""Tells a server that is down for a while from other failures, and waits for it."""

import random
import re
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import TypeVar

import httpx

from cukiln.core.problems import ServiceError
from cukiln.network.http_clients import SettingError
from cukiln.network.proxies import PROXY_REMEDY
from cukiln.network.statuses import is_temporary, retry_after
from cukiln.network.trust import TRUST_REMEDY, certificate_fault

_FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 30
_Value = TypeVar("_Value")


class NetworkError(ServiceError):
    """Another machine could not be used, through no fault of the request."""


class HostDownError(NetworkError):
    """It did not answer, or said that it cannot now. It may do so later."""

    def __init__(self, code: str, cause: str, remedy: str = "", retry_after: float = 0) -> None:
        super().__init__(code, cause, remedy)
        self.retry_after = retry_after


def host_down(cause: str, retry_after: float = 0) -> HostDownError:
    remedy = "Build again when the server is back, or check the worker's network and proxy."
    return HostDownError("unreachable", cause, remedy, retry_after)


def require_available(response: httpx.Response, url: object) -> None:
    """Raises if the proxy refused the request, or the server is down or limits the rate."""
    status, asked = response.status_code, retry_after(response.headers.get("retry-after"))
    if status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
        raise proxy_refusal(url, "HTTP 407")
    # GitHub reports some rate limits as 403.
    if is_temporary(status) or (status == HTTPStatus.FORBIDDEN and asked is not None):
        wait = f", and asked to wait {asked:,.0f} s" if asked else ""
        raise host_down(f"{url} answered HTTP {status}{wait}.", asked or 0)


def failure_of(error: httpx.HTTPError | httpx.InvalidURL, url: object) -> NetworkError:
    """For a request that got no answer, or only part of one."""
    if isinstance(error, SettingError):
        return NetworkError(error.error.code, error.error.cause, error.error.remedy)
    # A protocol error may quote a header.
    is_safe = isinstance(error, httpx.NetworkError | httpx.ProxyError)
    reason = (str(error) if is_safe else "") or type(error).__name__
    if fault := certificate_fault(error):
        return NetworkError("untrusted-host", f"{url} is not trusted: {fault}.", TRUST_REMEDY)
    if isinstance(error, httpx.ProxyError) and re.match(r"40[37]|.*(password|auth)", reason):
        return proxy_refusal(url, reason)
    return host_down(f"{url} could not be fetched: {reason}.")


def retry_while_down(
    attempt: Callable[[], _Value],
    seconds: float,
    wait: Callable[[HostDownError, float], None] = lambda _, pause: time.sleep(pause),
) -> _Value:
    """Repeats `attempt` with growing pauses, which together take at most `seconds`."""
    tries, backoff = 1, _FIRST_PAUSE
    while True:
        try:
            return attempt()
        except HostDownError as error:
            if seconds <= 0 or error.retry_after > seconds:
                cause = error.cause + (f" It was tried {tries} times." if tries > 1 else "")
                raise HostDownError(error.code, cause, error.remedy) from None
            # Jitter, so that workers which were refused together do not all retry together.
            pause = min(max(backoff, error.retry_after) * random.uniform(1, 1.2), seconds)
            wait(error, pause)
        tries, backoff, seconds = tries + 1, min(2 * backoff, _LONGEST_PAUSE), seconds - pause


def proxy_refusal(url: object, reason: str) -> NetworkError:
    return NetworkError("proxy-refused", f"The proxy refused {url}: {reason}.", PROXY_REMEDY)
