"""The line markers in preprocessed text, and the depfile that nvcc makes from them."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from cukiln_worker.compile.nvcc.dryrun import NotUnderstoodError

_MARKER = re.compile(rb'\n# \d+ "([^\n]*)"([ 1-4]*)(?=\n)')


class Marker(NamedTuple):
    path: str
    is_entered: bool
    """The file was included here, and not just returned to or named by #line."""
    is_system: bool


def markers_in(preprocessed: bytes) -> list[Marker]:
    found = dict.fromkeys(_MARKER.findall(b"\n" + preprocessed))
    if any(b"\\" in path for path, _ in found):
        raise NotUnderstoodError("an included file's name contains a backslash or a quote")
    return [
        Marker(os.fsdecode(path), b"1" in flags, b"3" in flags)
        for path, flags in found
        if not path.startswith(b"<")
    ]


def depfile(options: Mapping[str, Sequence[str]], markers: Iterable[Marker]) -> bytes:
    targets = options.get("MT") or options.get("o")
    if not targets:
        raise NotUnderstoodError("the depfile has no named target")
    wanted = [m.path for m in markers if m.is_entered and ("MD" in options or not m.is_system)]
    paths = [path.replace(" ", "\\ ") for path in dict.fromkeys([*options[""], *wanted])]
    return os.fsencode(f"{targets[-1]} : " + " \\\n    ".join(paths) + "\n")
