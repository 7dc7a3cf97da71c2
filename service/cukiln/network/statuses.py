"""What an HTTP answer says about trying again. It imports no HTTP library, for the CLI's sake."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus


def is_temporary(status: int) -> bool:
    if status in (HTTPStatus.NOT_IMPLEMENTED, HTTPStatus.HTTP_VERSION_NOT_SUPPORTED):
        return False
    return status >= 500 or status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


def retry_after(header: str | None) -> float | None:
    """The seconds that a Retry-After asks for, as a number or as a date."""
    with suppress(ValueError, OverflowError):
        if header and header.isdecimal():
            return float(int(header))
        return max(parsedate_to_datetime(header or "").timestamp() - time.time(), 0)
    return None
