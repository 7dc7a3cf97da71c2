"""Runs one side of a trial once, in a new sandbox, and reads its times."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from cukiln.binaries.names import demangled
from cukiln.core.actions.action import Action
from cukiln.core.limits import MIB
from cukiln.core.problems import Problem
from cukiln.core.sources import globs
from cukiln.core.sources.tree import Entry
from cukiln.core.test_reports.judging import judge
from cukiln.core.timing.reports import LARGEST_REPORTS, read_reports
from cukiln.core.timing.results import Origin
from cukiln.core.timing.samples import Run, UnreadableTimesError, read_launches
from cukiln_worker.jobs.job import Job
from cukiln_worker.jobs.sandbox import install_toolchain, open_sandbox
from cukiln_worker.test_runner.bare import provide_bare
from cukiln_worker.test_runner.handler import (
    LOG_END_BYTES,
    attach,
    limit_problem_of,
    publishable,
    within_timeout,
    written_files,
)
from cukiln_worker.timing.timer import INJECTED

_LONGEST_LINE = 1 << 16


class Demangler:
    """Demangles each symbol once, since that takes a child process."""

    def __init__(self) -> None:
        self._known: dict[str, str] = {}

    def __call__(self, symbols: set[str]) -> Mapping[str, str]:
        self._known |= demangled(symbols - self._known.keys())
        return {symbol: self._known[symbol] for symbol in symbols}


class Side:
    def __init__(self, trial: Job, action: Action, demangler: Demangler) -> None:
        """Installs what it needs, so that no GPU waits for that."""
        assert action.test and trial.action.trial
        self._terms, self._patterns, self._demangler = (
            action.test,
            trial.action.trial.kernels,
            demangler,
        )
        blobs = trial.blobs
        if not self._terms.reports:
            tree = blobs.tree(action.tree).overlaid(blobs.tree(trial.action.tree))
            environment = action.environment | INJECTED
            action = action.changed(tree=blobs.put_tree(tree), environment=environment)
        self._job = job = within_timeout(replace(trial, lease=replace(trial.lease, action=action)))
        runtime, cache = self._terms.runtime, job.settings.cache
        self._toolchain = (
            provide_bare(runtime, blobs, cache) if runtime else install_toolchain(job, job.lock)
        )
        job.executor().prepare(self._toolchain, job.meter.show)
        blobs.prefetch(each.content for each in blobs.tree(action.tree).values() if each.is_file)
        self.attachments: dict[str, Entry] = {}
        """Of its first run, by their paths from its folder."""
        self._has_run = False

    def run(self, origin: Origin, round_number: int) -> Run | Problem:
        """The log gets the output of the first run, and of one that fails."""
        job, is_first, end = self._job, not self._has_run, bytearray()
        self._has_run = True

        def write(output: bytes) -> None:
            end[:] = (end + output)[-LOG_END_BYTES:]
            if is_first:
                job.log.write(output)

        job.log.write(f"== {origin}, round {round_number}\n".encode())
        with open_sandbox(job, self._toolchain) as session:
            job.meter.show(f"Timing {self._terms.name}, round {round_number}")
            ended = session.run(job.command, write)
        fault, written = limit_problem_of(job, ended, "benchmarks"), publishable(written_files(job))
        if is_first:
            self.attachments, excess = attach(job, self._terms.attach, written)
            fault = fault or excess
        if not (fault or ended.status):
            try:
                return self._times(written)
            except UnreadableTimesError as error:
                fault = error.problem()
        if not is_first:
            job.log.write(bytes(end))
        log_end = end.decode(errors="replace")
        _, problem = judge(self._terms.name, ended.status, None, fault, log_end)
        assert problem
        return problem if fault else replace(problem, code="benchmark-failed")

    def _times(self, written: Mapping[str, Path]) -> Run:
        if self._terms.reports:
            return read_reports(_reports(self._terms.reports, written), self._patterns)
        files = (self._job.workspace.root / "out").glob("launches-*")
        regular = (file for file in files if file.is_file() and not file.is_symlink())
        return read_launches(map(_lines, regular), self._demangler, self._patterns)


def _lines(file: Path) -> Iterator[str]:
    with file.open(errors="replace") as text:
        while line := text.readline(_LONGEST_LINE):
            yield line


def _reports(patterns: Sequence[str], written: Mapping[str, Path]) -> dict[str, bytes]:
    for pattern in patterns:
        if not any(map(globs.from_root([pattern]), written)):
            remedy = "Correct `report`. NVBench writes one when it is given --json FILE."
            raise UnreadableTimesError("no-report", f"It wrote no report {pattern}.", remedy)
    paths = sorted(filter(globs.from_root(patterns), written))
    if sum(written[path].stat().st_size for path in paths) > LARGEST_REPORTS:
        cause = f"Its reports are over the limit of {LARGEST_REPORTS // MIB} MiB."
        raise UnreadableTimesError("bad-report", cause, "Split the benchmark.")
    return {path: written[path].read_bytes() for path in paths}
