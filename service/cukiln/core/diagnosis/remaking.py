"""Failures of a rule that ran only because a shipped file is made again."""

import json
import posixpath
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from pydantic import TypeAdapter

from cukiln.core import sandbox, shipped
from cukiln.core.diagnosis import missing
from cukiln.core.diagnosis.evidence import Amendment, Failure, Finding, Project
from cukiln.core.diagnosis.excerpts import COMPILER_ERROR, CONFIGURE_ERROR
from cukiln.core.diagnosis.network import NO_NETWORK
from cukiln.core.problems import RefusedError
from cukiln.core.recipe.fields import SourcePath
from cukiln.core.wording import some

CODE = "cannot-remake"
_FAILED = re.compile(r"make(\[\d+\])?: \*\*\* \[(?:\S+: )?([^]]+)\] Error (\d+)$")
_LEAVING = re.compile(r"make(\[\d+\])?: Leaving directory .(.+).$")
_CANNOT_START, _GIT_FATAL = ("126", "127"), "128"
_NO_MODULE = re.compile(r"No module named|Can't locate \S+ in @INC")
_PYTHON_ERROR = re.compile(r"[\w.]+Error\b")
_ERROR = re.compile(r"error\b", re.IGNORECASE)
_NEAR_LINES = 6
_MOST_NAMED = 8
_SOURCE_PATH = TypeAdapter[str](SourcePath)


class _Remade(NamedTuple):
    name: str
    folder: str
    rule: str


class _Failed(NamedTuple):
    remade: _Remade
    status: str
    lines_before: Sequence[str]
    """The log's lines before make's error line, nearest first."""


def cannot_remake(project: Project, failure: Failure) -> Finding | None:
    """The rule needs what a sandbox lacks, or only provides the file where it is absent."""
    noticed, failed = _read(failure)
    if not failed or COMPILER_ERROR.search(failure.log) or CONFIGURE_ERROR.search(failure.log):
        return None
    # make stops at the first, so all files of such a rule are kept at once.
    rules = {(each.remade.folder, each.remade.rule) for each in failed if _cannot_run(each)}
    paths = _paths(project, (each for each in noticed if (each.folder, each.rule) in rules))
    if not paths or _gets_package(project, failure):
        return None
    cause = (
        f"The rule for {some(paths, _MOST_NAMED)} cannot run in the sandbox, but the sources "
        "include a copy."
    )
    remedy = f"Provide what the rule needs, or {_how_to_keep(project, paths)}"
    return Finding(remedy, CODE, cause, Amendment("keep", cause, files=tuple(paths)))


def remaking_failed(project: Project, failure: Failure) -> Finding | None:
    """Any other failure may be a fault in the sources, which an old copy would hide."""
    paths = _paths(project, (each.remade for each in _read(failure)[1]))
    if not paths or COMPILER_ERROR.search(failure.log):
        return None
    cause = f"The sources include {some(paths, _MOST_NAMED)}, but regenerating it failed:"
    return Finding(f"Fix that error, or {_how_to_keep(project, paths)}", CODE, cause)


def _cannot_run(failed: _Failed) -> bool:
    if failed.status in _CANNOT_START:
        return True
    for line in failed.lines_before:
        has_no_git = failed.status == _GIT_FATAL and missing.NO_HISTORY in line
        if has_no_git or _NO_MODULE.search(line) or NO_NETWORK.search(line):
            return True
        if _PYTHON_ERROR.match(line):
            return False
        # Lines before an error line come from another command, such as a probe.
        if _ERROR.search(line) and "***" not in line:
            break
    return not failed.remade.rule.endswith(shipped.HAS_INPUTS)


def _read(failure: Failure) -> tuple[list[_Remade], list[_Failed]]:
    """The shipped files that were to be made again, and those whose recipes failed."""
    by_name: dict[str, list[_Remade]] = {}
    failed, left = [], _folders_left(failure)
    for n, line in enumerate(failure.lines):
        if notice := shipped.NOTICE_PATTERN.match(line):
            by_name.setdefault(notice[1], []).append(_Remade(*notice.groups()))
        elif n in left and (error := _FAILED.search(line)):
            same_named = by_name.get(error[2], [])[-_MOST_NAMED:]
            if here := [each for each in same_named if left[n] in (None, each.folder)]:
                words = failure.lines[max(n - _NEAR_LINES, 0) : n][::-1]
                failed.append(_Failed(here[-1], error[3], words))
    return [each for same_named in by_name.values() for each in same_named], failed


def _folders_left(failure: Failure) -> dict[int, str | None]:
    """By the line of a failed recipe, the folder that a make of the same level leaves next."""
    folders: dict[int, str | None] = {}
    upcoming: dict[str | None, str] = {}
    for n, line in reversed(list(enumerate(failure.lines))):
        if leaving := _LEAVING.search(line):
            upcoming[leaving[1]] = leaving[2]
        elif error := _FAILED.search(line):
            folders[n] = upcoming.get(error[1])
    return folders


def _paths(project: Project, files: Iterable[_Remade]) -> list[str]:
    """From the root of the sources. A log is untrusted, so only valid recipe paths are kept."""
    paths = set()
    for each in files:
        path = posixpath.join(each.folder, each.name).removeprefix(f"{sandbox.SOURCES}/")
        with suppress(ValueError, RefusedError):
            paths.add(_SOURCE_PATH.validate_python(project.files.tree.resolve(path)))
    return sorted(paths)


def _gets_package(project: Project, failure: Failure) -> bool:
    """With the missing program added, the file can be made after all."""
    found = missing.known_package(project, failure)
    amendment = found.amendment if found else None
    return amendment is not None and amendment.choice in project.request.open_choices


def _how_to_keep(project: Project, paths: Sequence[str]) -> str:
    listed = json.dumps(sorted({*project.request.recipe.keep, *paths}), ensure_ascii=False)
    return f"use the included copy as it is, with keep = {listed} at the top of cukiln.toml."
