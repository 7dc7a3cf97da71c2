"""Matches one directory entry at a time against a .gitignore, as git does while it walks.

pathspec answers for a path and all its parents at once, which is not git's answer where a line
starts with `!`: it hides `d/k.cu` from `*`, `!*/`, `!*.cu`. Importing it is slow, too.
"""

import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

_TOKEN = re.compile(
    r"\\.|(?<![^/])\*\*+(?:/|$)|\*|\[[!^]?+\]?+(?>(?:\[:\w+:\]|\\.|[^\]])*)\]|.", re.DOTALL
)
_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "blank": r" \t",
    "digit": "0-9",
    "lower": "a-z",
    "space": r"\s",
    "upper": "A-Z",
    "xdigit": "0-9A-Fa-f",
}


class _Rule(NamedTuple):
    pattern: re.Pattern[str]
    ignores: bool
    only_folders: bool
    anchored: bool
    """It has a slash, so it matches the whole path and not just the name."""


class Gitignore:
    def __init__(self, content: bytes) -> None:
        self._rules: list[_Rule] = []
        for line in reversed(re.split(r"\r?\n", content.decode("utf-8-sig", "surrogateescape"))):
            if line.strip() and not line.startswith("#"):
                # Git passes over a malformed line.
                with suppress(re.error, KeyError), warnings.catch_warnings(action="ignore"):
                    self._rules.append(_rule(line))
        # Most entries match no line, and one pattern finds that out much sooner than all.
        self._any_name, self._any_path = (
            _any_of(rule for rule in self._rules if rule.anchored == is_anchored)
            for is_anchored in (False, True)
        )

    def verdict(self, path: str, is_folder: bool) -> bool | None:
        """Whether the last line that matches ignores the entry; None if no line matches."""
        name = path.rpartition("/")[2]
        if not (self._any_name.fullmatch(name) or self._any_path.fullmatch(path)):
            return None
        for pattern, ignores, only_folders, anchored in self._rules:
            if (is_folder or not only_folders) and pattern.fullmatch(path if anchored else name):
                return ignores
        return None


def _any_of(rules: Iterable[_Rule]) -> re.Pattern[str]:
    with warnings.catch_warnings(action="ignore"):
        return re.compile("|".join(rule.pattern.pattern for rule in rules), re.DOTALL)


def _rule(line: str) -> _Rule:
    glob = re.sub(r"(?<!\\) +$", "", line).removeprefix("!")
    body = glob.removesuffix("/")
    pattern = "".join(map(_translate, _TOKEN.findall(body.removeprefix("/"))))
    return _Rule(re.compile(pattern, re.DOTALL), line[0] != "!", body != glob, "/" in body)


def _translate(token: str) -> str:
    if token in ("\\", "["):
        raise re.error("unfinished")
    if token.startswith("*"):
        return "(?:.*/)?" if token.endswith("/") else "[^/]*" if token == "*" else ".*"
    if token.startswith("["):
        members = re.sub(r"\[:(\w+):\]|\\(\w)", lambda m: m[2] or _CLASSES[m[1]], token[1:-1])
        return f"(?!/)[{re.sub('^!', '^', members)}]"
    return "[^/]" if token == "?" else re.escape(token[-1])
