"""Makes URLs and the output of package tools fit to quote in a message."""

import re
from collections.abc import Sequence

_KEPT_AT_EACH_END = 8


def without_credentials(text: str) -> str:
    """Removes `user:password@` and conda's `/t/TOKEN/` from the URLs in it."""
    return re.sub(r"/t/[^/\s]+/", "/", re.sub(r"(?<=://)[^/\s]*@", "", text))


def excerpt(lines: Sequence[str]) -> str:
    """The first and the last lines of a tool's output, without credentials."""
    if len(lines) > 2 * _KEPT_AT_EACH_END:
        lines = [*lines[:_KEPT_AT_EACH_END], "…", *lines[-_KEPT_AT_EACH_END:]]
    return without_credentials("\n".join(lines))
