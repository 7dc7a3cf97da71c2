"""One run of the preprocessor, which may make a prefix or use one."""

import os
import posixpath
from collections.abc import Collection
from itertools import pairwise

from cukiln.core.actions.reads import observe_all
from cukiln.core.compilers.shortcuts import Shortcut
from cukiln.core.sources.tree import Tree
from cukiln_worker.compile.nvcc.dryrun import Phase
from cukiln_worker.compile.nvcc.markers import markers_in
from cukiln_worker.compile.nvcc.prefix import seam
from cukiln_worker.compile.nvcc.prefix.macros import (
    UNLISTED_STATE,
    UNUSED_WARNINGS,
    Macros,
    macros_after,
)
from cukiln_worker.compile.nvcc.prefix.prefixes import Prefix
from cukiln_worker.compile.nvcc.preprocessed import Preprocessed
from cukiln_worker.compile.nvcc.runner import Runner
from cukiln_worker.compile.trace import LOOKED_AT, SCRATCH, TEMP_FILE, VARIABLE

_FOLDER = f"{SCRATCH}/prefix"
_MACROS, _REMAINDER, _OUTPUT = (f"{_FOLDER}/{name}" for name in ("macros.h", "remainder", "text"))
_GREP_FAILED = 2


class SharedPhase:
    def __init__(self, runner: Runner, phase: Phase, path: str, source: bytes, head: bytes) -> None:
        """`path` is the source's, as the command spells it."""
        self.phase, self._runner = phase, runner
        self._path, self._source, self._head = path, source, head
        self.name, output = os.fsencode(path), phase.value("-o")
        self.listing = phase.changed({output: f"{SCRATCH}/{posixpath.basename(output)}"}, "-dD")

    def make_prefix(
        self, tree: Tree, read: Preprocessed, looked_at: Collection[str], variables: Collection[str]
    ) -> Prefix | None:
        """From the text that the phase has made as usual, unless that cannot be shared."""
        runner, own = self._runner, self._runner.absolute(self._path)
        if not self.phase.is_silent_success or read.has_spanning_tokens:
            return None
        text = runner.file(self.phase.value("-o")).read_bytes()
        found = seam.find_seam(text, self.name)
        if found is None or found.line > self._head.count(b"\n") + 1:
            return None
        pieces = seam.around_name(text[: found.offset], self.name)
        paths = frozenset(p for p in looked_at if p != own and not TEMP_FILE.match(p))
        observed = observe_all(tree, paths)
        if pieces is None or observed is None or runner.trace.blind_spot():
            return None
        return Prefix(
            pieces,
            found.line,
            self.name,
            self._source,
            text[found.offset :],
            paths,
            observed,
            frozenset(variables),
            [marker.path for marker in read.markers if marker.is_entered],
        )

    def make_macros(self, prefix: Prefix) -> Macros | None:
        """From the output of `listing`, if they give the first source's text exactly."""
        if not self.listing.is_silent_success:
            return None
        listing = self._runner.file(self.listing.value("-o")).read_bytes()
        if (found := seam.find_seam(listing, self.name)) is None or found.line != prefix.line:
            return None
        files = [self._path, *prefix.included]
        status, unlisted = self._runner.ask("grep", "-Eah", UNLISTED_STATE, "--", *files)
        macros = macros_after(listing[: found.offset], unlisted) if status < _GREP_FAILED else None
        after = macros and self._after_seam(prefix.source, prefix.name, prefix.line, macros)
        return macros if after == prefix.after_seam else None

    def use(self, prefix: Prefix, macros: Macros) -> None:
        """Writes the phase's output and gives it a status, unless it must run as usual."""
        if (after := self._after_seam(self._source, self.name, prefix.line, macros)) is None:
            return
        runner = self._runner
        whole = (b'"%s"' % self.name).join([*prefix.pieces[:-1], prefix.pieces[-1] + after])
        runner.file(self.phase.value("-o")).write_bytes(whole)
        runner.trace.add(LOOKED_AT, [*prefix.looked_at, runner.absolute(self._path)])
        runner.trace.add(VARIABLE, prefix.variables)
        runner.taken.add(Shortcut.SHARED_PREFIX)
        self.phase.status = 0

    def _after_seam(self, source: bytes, name: bytes, line: int, macros: Macros) -> bytes | None:
        runner, remainder = self._runner, seam.remainder(source, self._head, name, line)
        if not macros.can_precede(remainder):
            return None
        runner.file(_FOLDER).mkdir(exist_ok=True)
        runner.file(_MACROS).write_bytes(macros.header)
        runner.file(_REMAINDER).write_bytes(macros.tripwires + remainder)
        files = {self._path: _REMAINDER, self.phase.value("-o"): _OUTPUT}
        # The files that the command includes are in the prefix.
        argv = self.phase.changed(files).argv
        argv = [word for before, word in pairwise(["", *argv]) if "-include" not in (before, word)]
        phase = Phase("preprocess", [*argv, "-include", _MACROS, *UNUSED_WARNINGS])
        with runner.trace.noting(LOOKED_AT) as looked_at:
            runner.run([], [phase])
        # A name in quotes is looked for beside the source, which this folder only stands in for.
        beside = {path for path in looked_at if path.startswith(f"{_FOLDER}/")}
        looked_beside = beside - {_MACROS, _REMAINDER, _OUTPUT}
        is_untripped = macros.went_unused(phase.said.log, _REMAINDER.encode())
        if phase.status or looked_beside or not is_untripped:
            return None
        start = b'\n# %d "%s"\n' % (line, name)
        _, is_found, after = runner.file(_OUTPUT).read_bytes().partition(start)
        includes = any(marker.is_entered for marker in markers_in(after))
        return after if is_found and not includes else None
