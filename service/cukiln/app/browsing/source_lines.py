"""Finds the lines of source that a compiler's error points at."""

import posixpath
import re
from dataclasses import dataclass

from cukiln.app.builds import views
from cukiln.app.service import Service
from cukiln.core.limits import MIB
from cukiln.core.plan.steps import Step
from cukiln.core.problems import Problem
from cukiln.core.sandbox import SOURCES
from cukiln.core.text import decode_text
from cukiln.store.blobs import BlobLostError
from cukiln.store.tables.builds import steps

_AROUND = 3
_LONGEST_LINE = 400
_LARGEST_FILE = 8 * MIB
# nvcc writes k.cu(12): error, and gcc k.cu:12:3: error.
_PLACE = re.compile(
    r"^(.{1,1000}?)(?:\((\d{1,8})\)|:(\d{1,8})(?::\d+)?): (?:\w+ )?error", re.MULTILINE
)


@dataclass(frozen=True)
class SourceLines:
    path: str
    line: int
    lines: dict[int, str]


def lines_at(service: Service, seq: int, problem: Problem) -> SourceLines | None:
    place = _PLACE.search(problem.message)
    with service.database.read() as connection:
        its_step = views.steps_with_runs(seq).where(steps.c.name == problem.step)
        row = connection.execute(its_step).first()
    if place is None or row is None:
        return None
    action, line = Step.model_validate_json(row.spec).action, int(place[2] or place[3])
    in_folder = posixpath.normpath(posixpath.join(action.folder, place[1]))
    try:
        tree = service.blobs.tree(action.tree)
        for path in (in_folder.removeprefix(f"{SOURCES}/"), posixpath.normpath(place[1])):
            if (entry := tree.file_at(path)) and entry.size <= _LARGEST_FILE:
                text = decode_text(service.blobs.get(entry.content)).rstrip().split("\n")
                numbers = range(max(line - _AROUND, 1), min(line + _AROUND, len(text)) + 1)
                shown = {number: text[number - 1][:_LONGEST_LINE].rstrip() for number in numbers}
                return SourceLines(path, line, shown) if line in shown else None
    except BlobLostError:
        pass
    return None
