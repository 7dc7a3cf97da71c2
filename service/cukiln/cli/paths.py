"""Rewrites the paths in a compiler's message, so that they open from the user's own folder."""

import os
import re
from pathlib import Path

_SUBJECTS = re.compile(r"\A.+?(?=(?: and \d+ more)? failed\b)")
_PLACES = re.compile(
    r"^(?P<lead>In file included from |[ \t]+from |ptxas |)"
    r"(?P<path>\S.*?)(?=\(\d+\)|:\d+|: |, line \d)"
    r"|(?P<of>at line \d+ of \"?)(?P<other>[^\"\n]+?)(?=[\")]|\s*$)",
    re.MULTILINE,
)


def with_local_paths(message: str, root: Path | None) -> str:
    """Only where compilers put a path: a quoted `#include "a.h"` is source text, and stays."""
    if root is None:
        return message

    def local(path: str) -> str:
        # Path.is_file raises for a name that is too long, which a line of a log may well be.
        if path.startswith("/") or not os.path.isfile(root / path):  # noqa: PTH113
            return path
        return min(os.path.relpath(root / path), os.path.normpath(root / path), key=len)

    def at_place(found: re.Match[str]) -> str:
        if found["path"]:
            return found["lead"] + local(found["path"])
        return found["of"] + local(found["other"])

    headline, newline, rest = message.partition("\n")
    headline = _SUBJECTS.sub(lambda found: ", ".join(map(local, found[0].split(", "))), headline)
    return headline + newline + _PLACES.sub(at_place, rest)
