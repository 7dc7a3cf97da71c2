"""All CLI output goes through here, so that escape codes in a log or a name have no effect."""

import io
import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from cukiln.client import Document

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_COLOURS = {"error": "1;31", "warning": "1;33"}


def prepare() -> None:
    """A name that the locale cannot encode must not end the command."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def plain(text: str) -> str:
    """Writes control characters as escapes, except newline and tab."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return plain(text).replace("\n", "\\n").replace("\t", "\\t")


def moment(when: datetime) -> str:
    return when.astimezone().strftime("%Y-%m-%d %H:%M")


def can_draw(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def say(text: str = "", end: str = "\n") -> None:
    """A result, on stdout."""
    print(plain(text), end=end, flush=True)


def note(text: str) -> None:
    """Progress, on stderr."""
    print(plain(text), file=sys.stderr, flush=True)


def warn(text: str) -> None:
    complain("warning", text)


def complain(severity: str, cause: str, remedy: str = "") -> None:
    label = f"{plain(severity)}:"
    if severity in _COLOURS and can_draw(sys.stderr) and not os.environ.get("NO_COLOR"):
        label = f"\x1b[{_COLOURS[severity]}m{label}\x1b[0m"
    print(label, plain(f"{cause}\n  {remedy}".rstrip()), file=sys.stderr, flush=True)


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2), flush=True)


def print_result(document: object, text: str, as_json: bool) -> None:
    if as_json:
        print_json(document)
    else:
        say(text)


def print_list(
    items: Iterable["Document"], table: Iterable[Sequence[object]], as_json: bool
) -> None:
    """The table, or else the items as JSON, under `items` as in the REST API."""
    if as_json:
        print_json({"items": [item.raw for item in items]})
    else:
        print_table(table)


def print_table(rows: Iterable[Sequence[object]], indent: str = "") -> None:
    cells = [[one_line(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say(indent + "  ".join(map(str.ljust, row, widths)).rstrip())
