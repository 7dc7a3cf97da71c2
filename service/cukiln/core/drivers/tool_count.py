"""Reads from a build tool's output how far it says that it is."""

import re
from typing import NamedTuple

# Ninja's [3/98], Bazel's [3 / 1,098], and the [ 42%] of CMake's Makefiles.
_COUNT = re.compile(rb"^\[ *(\d[\d,]{0,9}) ?(?:%|/ ?(\d[\d,]{0,9}))\] ", re.MULTILINE)


class ToolCount(NamedTuple):
    done: int = 0
    total: int = 0
    is_per_cent: bool = False


def last_count(output: bytes) -> ToolCount | None:
    for done, total in reversed(_COUNT.findall(output)):
        count = ToolCount(_number(done), _number(total or b"100"), is_per_cent=not total)
        if count.done <= count.total:
            return count
    return None


def _number(digits: bytes) -> int:
    return int(digits.replace(b",", b""))
