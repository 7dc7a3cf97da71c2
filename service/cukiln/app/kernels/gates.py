"""Runs a recipe's gates at the end of a build, and serves what they found."""

from collections.abc import Iterator, Mapping, Sequence

from sqlalchemy import Connection, insert, select

from cukiln.app.builds.ledger import Ledger
from cukiln.app.documents import Page
from cukiln.app.kernels import probes, report
from cukiln.app.kernels.documents import GateReport, GateResult
from cukiln.app.kernels.gather import PROBE_PREFIX
from cukiln.app.paging import Paging
from cukiln.app.service import Service
from cukiln.core.actions.action import Result
from cukiln.core.kernels.gates import SPILL_GATES, Finding, Judged, Side, judge
from cukiln.core.plan.steps import Step
from cukiln.core.problems import Problem
from cukiln.core.recipe.gates import GateName, Gates, Tolerance
from cukiln.core.request import Request
from cukiln.core.states import BuildStatus
from cukiln.store.blobs import BlobLostError, BlobStore
from cukiln.store.database import Record
from cukiln.store.tables.builds import artifacts, builds, steps
from cukiln.store.tables.kernels import gate_findings, gate_reports

_MOST_NAMED = 10
_ORDER = ("failed", "warned", "waived")


def check(blobs: BlobStore, ledger: Ledger, request: Request) -> BuildStatus | None:
    """None where it added steps that measure spills; call it again once they have run."""
    gates, connection = request.recipe.gates, ledger.connection
    if gates is None or not gates.rules:
        return BuildStatus.SUCCEEDED
    report.ensure_within(connection, blobs, ledger.seq)
    baseline, problems = _baseline(connection, blobs, gates, request.baseline)
    measured = [ledger.seq] if gates.rules.keys() & SPILL_GATES else []
    measured += [baseline.seq] if baseline and gates.new_spills else []
    if not _measure_spills(blobs, ledger, measured):
        return None
    base = None
    if baseline:
        base = _side(connection, baseline.seq, Request.model_validate_json(baseline.request))
    judged = judge(gates, _side(connection, ledger.seq, request), base)
    problems += report.stored_summary(connection, ledger.seq).problems
    for name, each in judged.items():
        problems += _problems(gates, name, each)
    passes = ledger.report(problems)
    summary = GateReport(
        status="failed" if not passes else "warned" if problems else "passed",
        baseline=baseline.id if baseline else None,
        gates=list(_results(gates, judged)),
        problems=problems,
    )
    _store(ledger, summary, [finding for each in judged.values() for finding in each.findings])
    return BuildStatus.SUCCEEDED if passes else BuildStatus.FAILED


def show(service: Service, build: Record) -> GateReport:
    with service.database.read() as connection:
        stored = connection.scalar(select(gate_reports.c.summary).filter_by(build=build.seq))
    return GateReport.model_validate_json(stored) if stored else GateReport(status="not-run")


def list_findings(service: Service, build: Record, paging: Paging) -> Page[Finding]:
    """Failures first, then warnings, then what was waived."""
    with service.database.read() as connection:
        query = select(gate_findings).filter_by(build=build.seq)
        rows, cursor = paging.fetch(connection, query, gate_findings.c.number)
    return Page(items=[Finding.model_validate_json(row.document) for row in rows], next=cursor)


def _baseline(
    connection: Connection, blobs: BlobStore, gates: Gates, build_id: str | None
) -> tuple[Record | None, list[Problem]]:
    relative = [name for name, rule in gates.rules.items() if isinstance(rule, Tolerance)]
    if not relative:
        return None, []
    build = connection.execute(select(builds).filter_by(id=build_id)).first() if build_id else None
    if build is None:
        why = f"the baseline {build_id} no longer exists" if build_id else "there is no baseline"
    elif not BuildStatus(build.status).is_final:
        why = f"the baseline {build.id} has not ended"
    elif build.status != BuildStatus.SUCCEEDED and not _reached_gates(connection, build.seq):
        why = f"the baseline {build.id} did not build ({build.status})"
    else:
        try:
            report.ensure_within(connection, blobs, build.seq)
        except BlobLostError:
            why = f"the artifacts of the baseline {build.id} are no longer stored"
        else:
            return build, []
    cause = f"{', '.join(relative)} did not run, since {why}."
    remedy = "Name a finished build with --baseline ID."
    fails = gates.missing_baseline == "fail"
    return None, [Problem("error" if fails else "warning", "no-baseline", cause, remedy)]


def _reached_gates(connection: Connection, seq: int) -> bool:
    return connection.scalar(select(gate_reports.c.build).filter_by(build=seq)) is not None


def _measure_spills(blobs: BlobStore, ledger: Ledger, seqs: Sequence[int]) -> bool:
    """The baseline's compiles are repeated as steps of this build too."""
    connection = ledger.connection
    wanted = {seq: probes.needed(connection, blobs, seq) for seq in seqs}
    ours = select(steps.c.name, steps.c.result).filter_by(build=ledger.seq)
    rows = connection.execute(ours.where(steps.c.name.startswith(PROBE_PREFIX)))
    ran = {name.removeprefix(PROBE_PREFIX): result for name, result in rows}
    new = {a.key: a for actions in wanted.values() for a in actions.values() if a.key not in ran}
    if new:
        ledger.add_steps([Step(name=PROBE_PREFIX + k, variant="", action=new[k]) for k in new])
        return False
    for seq, actions in wanted.items():
        results = {name: Result.model_validate_json(ran[a.key]) for name, a in actions.items()}
        probes.record(connection, blobs, seq, results)
    return True


def _side(connection: Connection, seq: int, request: Request) -> Side:
    made = select(artifacts).filter_by(build=seq).order_by(artifacts.c.path)
    sizes = {row.path: row.size for row in connection.execute(made)}
    return Side(list(request.variants), report.stored_kernels(connection, seq), sizes)


def _problems(gates: Gates, name: GateName, judged: Judged) -> Iterator[Problem]:
    if found := [finding.message for finding in judged.findings if finding.outcome != "waived"]:
        more = [f"… and {len(found) - _MOST_NAMED:,} more"] if len(found) > _MOST_NAMED else []
        fails = gates.rules[name].action == "fail"
        yield Problem(
            "error" if fails else "warning",
            f"gate-{name.replace('_', '-')}",
            "\n".join(
                [f"The gate {name} {'failed' if fails else 'warns'}:", *found[:_MOST_NAMED], *more]
            ),
            "Mend it, or waive it under [[gates.waive]]. `cukiln gates ID` lists every finding.",
        )
    if judged.not_checked or not judged.checked:
        cause = f"The gate {name} found no machine code to check."
        if judged.not_checked:
            cause = (
                f"The gate {name} could not check {judged.not_checked:,} kernel(s): this build did "
                "not compile them, or the baseline lacks their arch or variant."
            )
        yield Problem("warning", "gate-incomplete", cause, "`cukiln kernels ID` shows the figures.")


def _results(gates: Gates, judged: Mapping[GateName, Judged]) -> Iterator[GateResult]:
    for name, rule in gates.rules.items():
        each = judged.get(name, Judged())
        waived = sum(finding.outcome == "waived" for finding in each.findings)
        found = len(each.findings) - waived
        beyond = "failed" if rule.action == "fail" else "warned"
        yield GateResult(
            gate=name,
            action=rule.action,
            limit=rule.limit,
            status=beyond if found else "passed" if each.checked else "not-run",
            checked=each.checked,
            not_checked=each.not_checked,
            findings=found,
            waived=waived,
        )


def _store(ledger: Ledger, summary: GateReport, findings: list[Finding]) -> None:
    connection, seq = ledger.connection, ledger.seq
    connection.execute(insert(gate_reports), {"build": seq, "summary": summary.model_dump_json()})
    findings.sort(key=lambda finding: _ORDER.index(finding.outcome))
    rows = [
        {"build": seq, "number": number, "document": finding.model_dump_json()}
        for number, finding in enumerate(findings, 1)
    ]
    if rows:
        connection.execute(insert(gate_findings), rows)
