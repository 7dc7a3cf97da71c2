"""Finds the file and line of each compiler message, and formats it for a CI system."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cukiln.core.digest import digest_of
from cukiln.core.sources.file_names import RECIPE_FILE

# nvcc writes `a.cu(3): error: …` or `warning #177-D: …`; gcc writes `a.cu:3:9: fatal error: …`.
_COMPILER_MESSAGE = re.compile(
    r"^(?P<path>[^\s/][^\n]*?)(?:\((?P<line>\d+)\)|:(?P<gcc_line>\d+)(?::\d+)?): "
    r"(?:fatal |catastrophic )?(?P<level>error|warning)(?: #[\w-]+)?: (?P<text>.*)$",
    re.MULTILINE,
)


class Annotation(NamedTuple):
    level: str
    code: str
    text: str
    path: str | None = None
    line: int = 1


def annotations_in(severity: str, code: str, message: str, root: str) -> Iterator[Annotation]:
    """A problem that names no line of the sources is one annotation of the whole build."""
    found = list(_COMPILER_MESSAGE.finditer(message))
    if not found:
        yield Annotation(severity, code, message)
    for each in found:
        path = posixpath.normpath(posixpath.join(root, each["path"]))
        line = int(each["line"] or each["gcc_line"])
        yield Annotation(each["level"], code, each["text"], path, line)


def for_github(annotation: Annotation) -> str:
    place = {"file": annotation.path, "line": annotation.line} if annotation.path else {}
    properties = ",".join(
        f"{name}={_escaped(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in (place | {"title": annotation.code}).items()
    )
    return f"::{annotation.level} {properties}::{_escaped(annotation.text)}"


def for_gitlab(annotations: Iterable[Annotation], root: str) -> list[dict[str, object]]:
    """A Code Quality report. An entry must have a path, so one without gets the recipe's."""
    recipe = posixpath.normpath(posixpath.join(root, RECIPE_FILE))
    return [
        {
            "description": each.text,
            "check_name": each.code,
            "fingerprint": digest_of(ascii(each).encode()),
            "severity": "blocker" if each.level == "error" else "minor",
            "location": {"path": each.path or recipe, "lines": {"begin": each.line}},
        }
        for each in annotations
    ]


def _escaped(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
