"""Replays nvcc's phases, with cudafe++, cicc and ptxas each served from a cache if it can be."""

import re
import shutil
from collections.abc import Callable, Mapping, Sequence

from cukiln.core.actions.action import Action, Likeness
from cukiln.core.compilers.shortcuts import MUTATION_TESTED, Shortcut
from cukiln_worker.compile.nvcc.cached_phases import CachedPhases
from cukiln_worker.compile.nvcc.draft import Draft
from cukiln_worker.compile.nvcc.dryrun import Dryrun, NotUnderstoodError, Phase
from cukiln_worker.compile.nvcc.early_host import EarlyHost
from cukiln_worker.compile.nvcc.markers import Marker, depfile
from cukiln_worker.compile.nvcc.phase_keys import (
    ID,
    MAKES_ID,
    STUB,
    Cacheable,
    PhaseKeys,
    records_lines,
)
from cukiln_worker.compile.nvcc.prefix.sharing import preprocess
from cukiln_worker.compile.nvcc.preprocessed import Preprocessed
from cukiln_worker.compile.nvcc.runner import PhaseFailedError, Runner
from cukiln_worker.compile.trace import VARIABLE
from cukiln_worker.executors.base import Exit
from cukiln_worker.jobs.job import Job

_SOURCE_ERROR = re.compile(rb"^(?!/tmp/)\S.*(\(\d+\)|:\d+): (\w+ )?error\b", re.MULTILINE)


class StaleLinesError(Exception):
    """The host compiler printed a diagnostic, whose line numbers may come from a cached stub."""


class Replay:
    def __init__(
        self,
        job: Job,
        runner: Runner,
        dryrun: Dryrun,
        options: Mapping[str, Sequence[str]],
        study: Callable[[Action], None],
    ) -> None:
        """`study` computes and records the fingerprints of an earlier compile, for a draft."""
        self._job, self._runner, self._dryrun, self._options = job, runner, dryrun, options
        self._keys = PhaseKeys(job, runner, dryrun, options)
        self._cache = CachedPhases(job, runner)
        self._draft = Draft(job, runner, self._cache, study)
        self._texts: dict[str, Preprocessed] = {}
        self._ran: list[Phase] = []
        self.keys: list[str] = []

    @property
    def likenesses(self) -> tuple[Likeness, ...]:
        return tuple(self._draft.taken)

    @property
    def shortcuts(self) -> tuple[Shortcut, ...]:
        return tuple(sorted(self._runner.taken))

    def run(self) -> None:
        dryrun, runner = self._dryrun, self._runner
        self._preprocess(dryrun.of("preprocess"))
        for phase in dryrun.of("depfile"):
            runner.file(phase.argv[0]).write_bytes(depfile(self._options, self._markers()))
            phase.status = 0
        self._front_ends()
        early = self._early_host()
        self._cached([self._keys.ptxas(phase) for phase in dryrun.of("ptxas")], early)
        for phase in dryrun.of("fatbinary", "rm", "host"):
            if phase.tool == "rm":
                runner.file(phase.argv[0]).unlink(missing_ok=True)
                phase.status = 0
            elif phase.tool == "fatbinary":
                runner.run([phase])
            elif not (early and early.finish()):
                self._host(phase)

    def study(self) -> None:
        """Records the fingerprints of a command that has been compiled before."""
        asked = self._dryrun.of("cicc")
        inputs = {phase.input(".ii") for phase in asked}
        self._preprocess([p for p in self._dryrun.of("preprocess") if p.value("-o") in inputs])
        trials = (self._keys.with_own_id(phase, n) for n, phase in enumerate(asked))
        self._draft.study(list(map(self._cicc, trials)))

    def failed_as_nvcc_would(self) -> bool:
        """Whether a phase blamed a line of the sources, after just the phases that nvcc runs first.

        Otherwise nvcc may succeed, print something else or leave other files.
        """
        *before, failed = self._dryrun.until_failure()
        return (
            _SOURCE_ERROR.search(failed.said.log) is not None
            and all(phase.status == 0 for phase in before)
            and all(phase in before for phase in self._dryrun.of("depfile"))
            and not {"keep", "t"} & self._options.keys()
        )

    def compiled_archs(self) -> tuple[str, ...] | None:
        """Those for which cicc or ptxas ran; None for a source with no device code."""
        if not self._dryrun.of("cicc"):
            return None
        fresh = {c.value("-o"): c.value("-arch") for c in self._ran if c.tool == "cicc"}
        archs = {*fresh.values(), *(arch.replace("compute", "sm") for arch in fresh.values())}
        for phase in self._dryrun.of("ptxas"):
            if phase in self._ran or phase.input(".ptx") in fresh:
                archs.update(w.removeprefix("-arch=") for w in phase.argv if w.startswith("-arch="))
        return tuple(sorted(archs))

    def entered(self) -> set[str]:
        return {self._runner.absolute(each.path) for each in self._markers() if each.is_entered}

    def _markers(self) -> list[Marker]:
        return [marker for text in self._texts.values() for marker in text.markers]

    def _preprocess(self, phases: Sequence[Phase]) -> None:
        self._texts = preprocess(self._job, self._runner, phases, self._options[""][0])

    def _front_ends(self) -> None:
        """One phase makes the module's id and the others read it; which one varies by command.

        Each cicc makes its own instead, so that one result serves -cubin and -c with any list of
        archs, and none waits for cudafe++. Where its id is not the module's, as when the passes see
        different definitions, it runs again as nvcc asked.
        """
        file, asked = self._runner.file, self._dryrun.of("cicc")
        for_host = self._dryrun.of("cudafe++")
        has_stub = for_host or any(STUB in phase.argv for phase in asked)
        if "keep" in self._options and not has_stub:
            raise NotUnderstoodError(
                "whether cicc keeps a module id for PTX depends on its version"
            )
        if "G" in self._options and not has_stub:
            # As with -G -ptx: no phase makes an id, and none reads one.
            self._cached([self._cicc(phase) for phase in asked])
            return
        trials = {phase: self._keys.with_own_id(phase, n) for n, phase in enumerate(asked)}
        first = [phase for phase in for_host if MAKES_ID in phase.argv]
        try:
            self._cached([*map(self._cudafe, first), *map(self._cicc, trials.values())])
        finally:
            for phase, trial in trials.items():
                phase.status, phase.said = trial.status, trial.said
        for phase, trial in trials.items():
            if MAKES_ID in phase.argv:
                shutil.copyfile(file(trial.value(ID)), file(phase.value(ID)))
        self._cached([self._cudafe(phase) for phase in for_host if phase not in first])
        again = [
            phase
            for phase, trial in trials.items()
            if file(trial.value(ID)).read_bytes() != file(phase.value(ID)).read_bytes()
        ]
        for phase in again:
            phase.status = None
        self._cached([self._cicc(phase) for phase in again])

    def _early_host(self) -> EarlyHost | None:
        last = self._dryrun.of("fatbinary", "host")
        is_object = [phase.tool for phase in last] == ["fatbinary", "host"]
        if not is_object or records_lines(self._dryrun, self._options):
            return None
        is_allowed = Shortcut.EARLY_HOST in self._runner.shortcuts
        return EarlyHost(self._runner, *last) if is_allowed else None

    def _host(self, phase: Phase) -> None:
        self._runner.run([], [phase])
        if self._runner.taken & MUTATION_TESTED and not phase.is_silent_success:
            raise StaleLinesError
        if phase.status:
            raise PhaseFailedError(Exit(phase.status))

    def _cached(self, wanted: Sequence[Cacheable], early: EarlyHost | None = None) -> None:
        cache, runner, lease = self._cache, self._runner, self._job.lease
        self.keys += (key for item in wanted for key in cache.keys_of(item))
        with cache.locked(wanted):
            missed = [item for item in wanted if not cache.serve(item)]
            if lease.is_draft and Shortcut.LIKENESS in runner.shortcuts:
                missed = self._draft.serve(missed)
            phases = [item.phase for item in missed]
            is_idle = early and phases and runner.has_lanes_for(len(phases) + 1)
            beside = early.begin() if early and is_idle else []
            asked_for, before = set[str](), runner.cpu_seconds
            try:
                with runner.trace.noting(VARIABLE) as asked_for:
                    runner.run(phases, beside)
            finally:
                if lease.writes_cache:
                    # If a draft reused another compile's PTX, ptxas's output is not cached.
                    real = [i for i in missed if i.phase.tool != "ptxas" or not self.likenesses]
                    each = (runner.cpu_seconds - before) / max(len(phases) + len(beside), 1)
                    cache.store(real, asked_for, round(each, 4))
                    self._draft.offer([item for item in real if item.blind])
        self._ran += phases

    def _cicc(self, phase: Phase) -> Cacheable:
        return self._keys.cicc(phase, self._texts[phase.input(".ii")])

    def _cudafe(self, phase: Phase) -> Cacheable:
        return self._keys.cudafe(phase, self._texts[phase.input(".ii")])
