"""Judges a build by its rebuild, and evicts the cached results that failed to reproduce."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Connection, select

from cukiln.app.caches.eviction import evict
from cukiln.app.drafts import contradictions
from cukiln.app.engine.records import decode_problems
from cukiln.app.service import Service
from cukiln.app.verification import placement
from cukiln.app.verification.documents import Verification
from cukiln.app.verification.provenance import artifact_entries
from cukiln.binaries.file_bytes import FileBytes
from cukiln.core.actions.action import Result
from cukiln.core.drivers.cmake_targets import newly_published
from cukiln.core.drivers.record import RECORD
from cukiln.core.plan.steps import Step
from cukiln.core.problems import UNSTABLE_BYTES, Problem
from cukiln.core.states import BuildStatus
from cukiln.proof.comparing import Side, compare
from cukiln.proof.outcomes import Outcome
from cukiln.store.tables.builds import builds, steps

MOST_LISTED = 1000


@dataclass(frozen=True)
class Verdict:
    report: Verification
    refuted: dict[str, Result]
    """By the names of their steps."""


class _Done(NamedTuple):
    step: Step
    result: Result


def judge(service: Service, seq: int, report: Verification) -> Verdict:
    with service.database.read() as connection:
        rebuild = connection.execute(select(builds).filter_by(id=report.rebuild)).first()
        if rebuild is None:
            report.outcome = Outcome.COULD_NOT_BUILD
            report.problems = [Problem("error", "rebuild-removed", "The rebuild was removed.")]
            return Verdict(report, {})
        report.rebuilt_on = placement.place_of(connection, rebuild.seq)
        sides = [_side(service, connection, each) for each in (seq, rebuild.seq)]
        warned = connection.scalar(select(builds.c.warnings).filter_by(seq=seq)) or "[]"
        before, after = (_finished(connection, each) for each in (seq, rebuild.seq))
    if rebuild.status == BuildStatus.SUCCEEDED:
        differences = compare(*sides)
        report.outcome = Outcome.DIFFERS if differences else Outcome.REPRODUCED
        report.differing, report.differences = len(differences), differences[:MOST_LISTED]
        # Also if it reproduced, since that may be due to an equal machine.
        said = dict.fromkeys([*decode_problems(warned), *decode_problems(rebuild.warnings)])
        report.problems = [each for each in said if each.code == UNSTABLE_BYTES]
    else:
        report.outcome = Outcome.COULD_NOT_BUILD
        stopped = Problem("error", "rebuild-stopped", f"The rebuild ended as {rebuild.status}.")
        report.problems = decode_problems(rebuild.errors) or [stopped]
    refuted = dict(_refuted(before, after, report.outcome))
    if any(result.likenesses for result in refuted.values()):
        # That explains why what was made from the compiles differs.
        refuted = {n: refuted[n] for n in refuted if before[n].step.action.kind == "compile"}
    return Verdict(report, refuted)


def enforce(service: Service, seq: int, verdict: Verdict) -> Verification:
    report, refuted = verdict.report, verdict.refuted
    taken = {each.fingerprint: step for step in refuted for each in refuted[step].likenesses}
    if taken:
        report.problems.append(contradictions.refute(service, taken, report.rebuild, seq))
    # What a draft took is still right for the text that it was compiled from.
    cached = [result for result in refuted.values() if not result.likenesses]
    report.evicted = evict(service.database, service.blobs, cached)
    report.problems += warnings(report)
    return report


def warnings(report: Verification) -> Iterator[Problem]:
    """What stays on the build, whatever a later verification finds."""
    if report.differences:
        yield Problem(
            "warning",
            "not-reproducible",
            f"{report.differing:,} of its artifacts came out differently in the rebuild "
            f"{report.rebuild}, the first being {report.differences[0].path}.",
            f"`cukiln verify {report.build}` explains the differences.",
        )
    if report.evicted:
        entries = "cache entry" if report.evicted == 1 else "cache entries"
        yield Problem(
            "warning",
            "cache-evicted",
            f"EVICTED {report.evicted:,} {entries} that the rebuild {report.rebuild} did not "
            "reproduce. Other builds may have been given the same bytes.",
            "Build again and verify that. If it reproduces, the cache was wrong: check the "
            "workers. If it differs too, the sources or the recipe are not deterministic.",
        )


def _side(service: Service, connection: Connection, seq: int) -> Side:
    entries = artifact_entries(connection, seq)
    return Side(entries, lambda path: FileBytes(service.blobs.path(entries[path].content)))


def _finished(connection: Connection, seq: int) -> dict[str, _Done]:
    rows = connection.execute(select(steps).filter_by(build=seq).where(steps.c.result.is_not(None)))
    return {
        row.name: _Done(Step.model_validate_json(row.spec), _products(row.result)) for row in rows
    }


def _products(encoded: str) -> Result:
    """A driver's record is our own bookkeeping, and holds times."""
    result = Result.model_validate_json(encoded)
    outputs = {path: entry for path, entry in result.outputs.items() if path != RECORD}
    return result.model_copy(update={"outputs": outputs})


def _refuted(
    before: dict[str, _Done], after: dict[str, _Done], outcome: Outcome
) -> Iterator[tuple[str, Result]]:
    remade = {frozenset(done.result.outputs.items()) for done in after.values()}
    for name, (step, result) in before.items():
        if not (step.action.policy.reproducible and result.succeeded):
            continue
        if frozenset(result.outputs.items()) in remade:
            continue
        again = after.get(name)
        if again and _only_publishes_more(result, again.result):
            continue
        # A rebuild that hit a limit or was stopped contradicts nothing; a compiler's error does.
        contradicted = again and again.step.action == step.action and again.result.problem is None
        if contradicted or outcome == Outcome.DIFFERS:
            yield name, _narrowed(result, again.result) if again else result


def _only_publishes_more(result: Result, again: Result) -> bool:
    added = newly_published(result.outputs, again.outputs)
    rest = {path: entry for path, entry in again.outputs.items() if path not in added}
    return bool(added) and rest == result.outputs


def _narrowed(result: Result, again: Result) -> Result:
    """Without the outputs that did reproduce, which other entries may rightly hold too."""
    wrong = {p: e for p, e in result.outputs.items() if e.size and again.outputs.get(p) != e}
    return result.model_copy(update={"outputs": wrong}) if wrong else result
