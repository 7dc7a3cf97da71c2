"""Reads from an HTTP answer how long its server wants to be left alone."""

from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus

LONGEST_PAUSE = 3600


def is_rate_limit(status: int, headers: Mapping[str, str], text: str = "") -> bool:
    """GitHub reports one as 403 or 429, and not always in a header."""
    is_told = _is_spent(headers) or "retry-after" in headers or "rate limit" in text.lower()
    return status == HTTPStatus.TOO_MANY_REQUESTS or (status == HTTPStatus.FORBIDDEN and is_told)


def pause_asked(status: int, headers: Mapping[str, str], now: float) -> float | None:
    """In seconds, or None if the headers name no time."""
    seconds: float | None = None
    with suppress(KeyError, ValueError, OverflowError):
        if asked := headers.get("retry-after"):
            is_delay = asked.isdigit()
            seconds = int(asked) if is_delay else parsedate_to_datetime(asked).timestamp() - now
        elif is_rate_limit(status, headers) and _is_spent(headers):
            seconds = int(headers.get("x-ratelimit-reset") or headers["ratelimit-reset"]) - now
    return None if seconds is None else min(max(seconds, 0), LONGEST_PAUSE)


def _is_spent(headers: Mapping[str, str]) -> bool:
    return "0" in (headers.get("x-ratelimit-remaining"), headers.get("ratelimit-remaining"))
