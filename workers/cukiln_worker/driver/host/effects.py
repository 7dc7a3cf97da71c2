"""Works out from the trace of a call that ran in place what it read and what it made."""

import posixpath
import stat
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from cukiln.conda.portable.linker.wrappers import RESPONSE_DESCRIPTOR
from cukiln.core.actions.reads import ABSENT, FOLDER, OUTSIDE, deciding_paths, reached
from cukiln.core.recipe.paths import links_of
from cukiln.core.sandbox import SOURCES
from cukiln.core.sources.tree import parents_of
from cukiln_worker.compile import trace
from cukiln_worker.compile.reach import OF_THE_CALLER, SCRATCH_FOLDERS
from cukiln_worker.driver.early_reads import WHILE_CHANGING
from cukiln_worker.driver.host.dependencies import (
    OUTPUT,
    UNKNOWN,
    Dependencies,
    old_output,
    variable_questions,
)
from cukiln_worker.driver.live_files import LiveFiles

_VARYING = ("/dev/", "/proc/")


class UnrepeatableError(Exception):
    """Says why a call's result cannot serve another."""


class Effects(NamedTuple):
    seen: dict[str, str]
    """The questions of `Dependencies`, with their answers."""
    made: set[str]
    """Paths of the tree."""


class EffectsReader:
    """Hold the snapshot's lock."""

    def __init__(
        self, files: LiveFiles, dependencies: Dependencies, mapped: Mapping[str, str]
    ) -> None:
        self._files, self._dependencies, self._mapped = files, dependencies, links_of(mapped)

    def effects(
        self,
        seen: trace.Trace,
        changed: Mapping[str, int],
        folder: str,
        variables: Mapping[str, str],
    ) -> Effects:
        """`changed` has what changed in the tree while the call ran, with the earlier modes."""
        if reason := seen.blind_spot():
            raise UnrepeatableError(reason)
        written = self._unmapped(seen.of(trace.ALTERED, trace.APPENDED))
        looked_at = self._unmapped(seen.paths()) | {folder, *map(posixpath.dirname, written)}
        looked_at.discard(f"/proc/self/fd/{RESPONSE_DESCRIPTOR}")
        if caller := min(filter(OF_THE_CALLER.match, looked_at), default=None):
            raise UnrepeatableError(f"it looked at {caller}")
        if not "".join(looked_at).isprintable():
            raise UnrepeatableError("it looked at a path that is not printable UTF-8")
        if appended := self._in_tree(self._unmapped(seen.of(trace.APPENDED))) & changed.keys():
            raise UnrepeatableError(f"it appended to {min(appended)}")
        made, passing = self._written(written, changed)
        questions = self._in_tree(looked_at) | variable_questions(seen.of(trace.VARIABLE))
        questions |= self._scratch(looked_at, written)
        answers = self.answers(questions | {OUTPUT + path for path in made}, variables)
        for path in [question for question in answers if not question.startswith("/")]:
            if (place := reached(path, answers[path])) in made:
                # A compiler looks at its output only to replace it.
                del answers[path]
            elif place not in passing and self._has_changed(path, place, changed):
                raise UnrepeatableError(f"{path} changed while it ran")
        answers |= {OUTPUT + path: old_output(changed[path]) for path in made}
        return Effects(
            answers | self.answers(self._dependencies.twins_among(answers), variables), made
        )

    def observed(self, seen: trace.Trace, changed: Mapping[str, int]) -> dict[str, str]:
        """What any call saw of the tree, also one that failed or cannot be repeated."""
        written = self._unmapped(seen.of(trace.ALTERED, trace.APPENDED))
        read = self._followable(self._unmapped(seen.paths())) - self._followable(written)
        return {p: WHILE_CHANGING if p in changed else self._files.observe(p) for p in read}

    def answers(self, questions: Iterable[str], variables: Mapping[str, str]) -> dict[str, str]:
        answers = {each: self._dependencies.answer(each, variables) for each in questions}
        places = (reached("", found) for path, found in answers.items() if not path.startswith("/"))
        answers |= {
            p: self._dependencies.answer(p, {})
            for p in set(places)
            if p.startswith(SCRATCH_FOLDERS)
        }
        for question, found in answers.items():
            leads_out = not question.startswith("/") and reached("", found).startswith(_VARYING)
            if found in (OUTSIDE, UNKNOWN) or leads_out:
                raise UnrepeatableError(f"it used {question}, which is no plain file under /src")
        return answers

    def _has_changed(self, path: str, place: str, changed: Mapping[str, int]) -> bool:
        if path in changed or place in changed:
            return True
        return self._files.has_links and any(
            stat.S_ISLNK(changed[each]) or stat.S_ISLNK(self._files.mode_of(each))
            for each in parents_of(path)
            if each in changed
        )

    def _written(self, written: set[str], changed: Mapping[str, int]) -> tuple[set[str], set[str]]:
        """The files of the tree that it left, and the paths that were free before and after."""
        made, passing = set[str](), set[str]()
        for absolute in written:
            if not absolute.startswith(f"{SOURCES}/"):
                continue
            folder, name = posixpath.split(absolute.removeprefix(SOURCES))
            if (home := self._files.follow(folder)) is None or home.startswith("/"):
                raise UnrepeatableError(f"it wrote {absolute}, which leads out of /src")
            path = posixpath.join(home, name)
            now = self._files.mode_of(path)
            before = changed.get(path, now)
            if stat.S_ISREG(now) and old_output(before) != UNKNOWN and path in changed:
                made.add(path)
            elif not now and not before:
                passing.add(path)
            else:
                raise UnrepeatableError(f"it made or removed {absolute}, and not as a plain output")
        return made, passing

    def _scratch(self, looked_at: set[str], written: set[str]) -> set[str]:
        """The questions about /tmp and /out. A temp file that is gone again needs none."""
        for path in written:
            if path.startswith(SCRATCH_FOLDERS) and self._dependencies.answer(path, {}) not in (
                ABSENT,
                FOLDER,
            ):
                raise UnrepeatableError(f"it wrote {path}")
        return {path for path in looked_at - written if path.startswith(SCRATCH_FOLDERS)}

    def _followable(self, paths: Iterable[str]) -> set[str]:
        return {found for path in paths for found in deciding_paths(self._files, [path]) or ()}

    def _in_tree(self, paths: Iterable[str]) -> set[str]:
        if (found := deciding_paths(self._files, paths)) is None:
            raise UnrepeatableError("it looked at a path that leaves /src through a link or `..`")
        return found

    def _unmapped(self, paths: set[str]) -> set[str]:
        for link, target in self._mapped.items():
            paths = {
                target + path.removeprefix(link) if f"{path}/".startswith(f"{link}/") else path
                for path in paths
            }
        return paths
