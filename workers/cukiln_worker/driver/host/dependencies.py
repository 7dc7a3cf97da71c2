"""All that a host call's result depends on, as questions that can be asked again.

A question is a path of the tree, or one of the forms below, which all start with a slash.
"""

import json
import os
import stat
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache

from cukiln.core.actions import why
from cukiln.core.actions.reads import ABSENT, FOLDER, reached
from cukiln.core.digest import is_digest
from cukiln.core.drivers.travel import varies_by_run
from cukiln.core.sandbox import SOURCES
from cukiln.core.sources.twins import LARGEST_HEADER, directives_in
from cukiln_worker.driver.processor import this_processor
from cukiln_worker.driver.run import Run

VARIABLE, OUTPUT, TWINS, PROCESSOR = "/$", "/output ", "/twins ", "/processor"
UNKNOWN = "unknown"
"""An answer that is never the same twice."""
_TRACERS_OWN = ("CUKILN_TRACE", "LD_PRELOAD")


class Dependencies:
    """Hold the snapshot's lock."""

    def __init__(self, run: Run) -> None:
        self._run, self._files = run, run.files
        self._mentions_timestamp: dict[str, bool] = {}

    def answer(self, question: str, environment: Mapping[str, str]) -> str:
        if not question.startswith("/"):
            return self._files.observe(question)
        if question.startswith(VARIABLE):
            value = environment.get(question.removeprefix(VARIABLE))
            return ABSENT if value is None else f"={value}"
        if question.startswith(OUTPUT):
            return self._output_place(question.removeprefix(OUTPUT))
        if question.startswith(TWINS):
            present = self._run.snapshot.folder.present
            paths = json.loads(question.removeprefix(TWINS))
            seconds = [present[path].modified_ns // 10**9 for path in paths if path in present]
            return str(list(map(seconds.index, seconds)))
        return this_processor() if question == PROCESSOR else self._scratch(question)

    def changes(self, seen: Mapping[str, str], environment: Mapping[str, str]) -> Iterator[str]:
        for question in self._files.possibly_changed(seen):
            if (now := self.answer(question, environment)) != seen[question]:
                yield why.change(_subject(question), seen[question], now)

    def twins_among(self, seen: Mapping[str, str]) -> Iterator[str]:
        """Equal headers, which `#pragma once` tells apart by their mtimes."""
        equal = defaultdict[str, set[str]](set)
        for path, found in _files_in(seen):
            equal[found.partition("@")[0]].add(reached(path, found))
        snapshot = self._run.snapshot
        for paths in (sorted(paths) for paths in equal.values() if len(paths) > 1):
            if snapshot.folder.present[paths[0]].size <= LARGEST_HEADER:
                text = snapshot.text_of(f"{SOURCES}/{paths[0]}") or ""
                if directives_in(text.encode()).is_once:
                    yield twins_question(paths)

    def may_use_timestamp(self, seen: Mapping[str, str]) -> bool:
        """Whether __TIMESTAMP__ could have given the mtime of a file that the build made."""
        snapshot = self._run.snapshot
        read = {reached(path, found): found for path, found in _files_in(seen)}
        if not any(map(snapshot.is_made, read.keys() & snapshot.folder.present.keys())):
            return False
        for path, found in read.items():
            if found not in self._mentions_timestamp:
                text = snapshot.text_of(f"{SOURCES}/{path}") or ""
                self._mentions_timestamp[found] = "__TIMESTAMP__" in text and "\0" not in text
        return any(map(self._mentions_timestamp.get, read.values()))

    def _output_place(self, path: str) -> str:
        """A compiler may write into the old file, which keeps that one's mode and other names."""
        if self._files.follow(path) != path:
            return UNKNOWN
        if not (mode := self._files.mode_of(path)):
            return ABSENT
        with suppress(OSError), self._run.snapshot.folder.open(path) as file:
            if os.fstat(file.fileno()).st_nlink == 1:
                return old_output(mode)
        return UNKNOWN

    def _scratch(self, path: str) -> str:
        workspace = self._run.job.workspace
        place = workspace.locate(path)
        if place != workspace.root / os.path.normpath(path).lstrip("/"):
            return UNKNOWN
        if place.is_dir():
            return FOLDER
        return UNKNOWN if place.exists() else ABSENT


def old_output(mode: int) -> str:
    """The answer for an output's place, where a file has this mode. 0 stands for none."""
    usual = {0: ABSENT, stat.S_IFREG | 0o644: "file", stat.S_IFREG | 0o755: "executable"}
    return usual.get(mode, UNKNOWN)


def _files_in(seen: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for path, found in seen.items():
        if found and not path.startswith("/") and is_digest(found.partition("@")[0]):
            yield path, found


def twins_question(paths: Collection[str]) -> str:
    return TWINS + json.dumps(sorted(paths))


def variable_questions(names: Iterable[str]) -> set[str]:
    return {VARIABLE + name for name in names if _counts(name)}


@lru_cache(maxsize=1024)
def _counts(variable: str) -> bool:
    return variable.isprintable() and variable not in _TRACERS_OWN and not varies_by_run(variable)


def _subject(question: str) -> str:
    if question.startswith(TWINS):
        return f"the mtime of one of the identical headers {question.removeprefix(TWINS)}"
    if question == PROCESSOR:
        return "the processor"
    return question[1:] if question.startswith(VARIABLE) else question.removeprefix(OUTPUT)
