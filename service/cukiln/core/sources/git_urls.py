"""Tells a git URL from a path, among a command's arguments."""

import re

_GIT_URL = re.compile(r"[a-z][a-z0-9+.-]*://|[\w.-]+@[\w.-]+:", re.IGNORECASE)


def is_git_url(source: str) -> bool:
    return _GIT_URL.match(source) is not None
