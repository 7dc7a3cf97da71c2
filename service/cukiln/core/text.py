"""Turns bytes into text, and into JSON's values. A library decides the encoding of each."""

import json
import re
from typing import Any

from cukiln.core.problems import Problem

_ENCODINGS = ["utf-8", "windows-1252", "iso-8859-1"]
"""For text with no byte order mark. The last takes any byte, so statistics never decide: they
misread a short file with a few accented letters, even one in UTF-8."""
_SHOWN_AROUND = 20
# XML cannot hold ESC, so pytest, ctest and Catch2 each spell it out in their JUnit files.
_TERMINAL_CODE = re.compile(r"(\x1b|#x1B|\[NON-XML-CHAR-0x1B\]|\\x1B)\[[0-9;?]*[A-Za-z]")


class BadJsonError(ValueError):
    def __init__(self, reason: str, remedy: str) -> None:
        super().__init__(reason)
        self.remedy = remedy


def decode_text(content: bytes) -> str:
    """For a file that a person saved with an editor. Never for a source that is to be compiled."""
    return _decoded(content)[0]


def without_colour(output: str) -> str:
    """A program's output, without the codes that colour a terminal or move its cursor."""
    return _TERMINAL_CODE.sub("", output)


def code_page_warnings(name: str, content: bytes) -> tuple[Problem, ...]:
    """For a recipe whose values depend on the code page, as after one stray byte in UTF-8."""
    text, encoding = _decoded(content)
    values = [line for line in text.splitlines() if not line.partition("#")[0].isascii()]
    if encoding.startswith("utf") or not values:
        return ()
    message = f"{name} is not UTF-8, so it was read as {encoding}: {values[0].strip()[:200]}"
    return (
        Problem(
            "warning", "old-code-page", message, "If that text looks wrong, save the file as UTF-8."
        ),
    )


def _decoded(content: bytes) -> tuple[str, str]:
    # Imported late, since most runs of the CLI read no such file.
    from bs4.dammit import UnicodeDammit

    found = UnicodeDammit(content, user_encodings=_ENCODINGS)
    return found.unicode_markup or "", found.original_encoding or ""


def read_json(content: bytes) -> Any:
    """Only values that can be written as JSON in UTF-8 again; Python's reader alone takes more."""
    try:
        document = json.loads(content)
    except UnicodeDecodeError as error:
        place = error.object[max(error.start - _SHOWN_AROUND, 0) : error.end + _SHOWN_AROUND]
        raise BadJsonError(
            f"the byte 0x{error.object[error.start]:02x} in {repr(place)[1:]} "
            f"is not {error.encoding.upper()}",
            "Encode all of it as UTF-8.",
        ) from error
    except (ValueError, RecursionError) as error:
        raise BadJsonError(str(error), "Correct its syntax.") from error
    try:
        json.dumps(document, ensure_ascii=False, allow_nan=False).encode()
    except UnicodeEncodeError as error:
        text = error.object[max(error.start - _SHOWN_AROUND, 0) : error.start + _SHOWN_AROUND]
        raise BadJsonError(
            f"{text!a} contains half of a surrogate pair, which is not a character",
            "It may stand for a byte that is not UTF-8: encode that text as UTF-8.",
        ) from error
    except ValueError as error:
        raise BadJsonError(
            "a number in it is NaN or infinite", "Give a finite number, or a text in quotes."
        ) from error
    except RecursionError as error:
        raise BadJsonError(str(error), "Nest it less deeply.") from error
    return document
