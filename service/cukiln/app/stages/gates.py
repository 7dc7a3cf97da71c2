"""Runs a recipe's gates at the end of a build, and serves what they found."""

from collections.abc import Callable, Iterator, Mapping

from sqlalchemy import Connection, select

from cukiln.app.builds.matrices import counterpart, refuse_matrix
from cukiln.app.documents import Page
from cukiln.app.engine.ledger import Ledger
from cukiln.app.engine.records import Build, read_artifacts
from cukiln.app.engine.stage import Change, Conclusion, Stage
from cukiln.app.kernels import probes, report
from cukiln.app.kernels.baselines import baseline_of
from cukiln.app.kernels.documents import GateReport, GateResult
from cukiln.app.paging import Paging
from cukiln.app.service import Service
from cukiln.app.timings import slower
from cukiln.core import wording
from cukiln.core.actions.action import Action
from cukiln.core.kernels.gates import SPILL_GATES, Finding, Judged, Side, judge
from cukiln.core.plan.steps import Plan, Step
from cukiln.core.problems import Problem
from cukiln.core.recipe.gates import GateName, Gates, Tolerance
from cukiln.core.request import Request
from cukiln.core.states import StepRole
from cukiln.store.database import Record, upsert
from cukiln.store.tables.kernels import gate_findings, gate_reports

_PROBE = "spills:"
_MOST_NAMED = 10
_ORDER = ("failed", "warned", "waived")


class GateChecks(Stage):
    def next_steps(self, build: Build) -> Change | None:
        """Repeats the compiles whose spills are unknown, the baseline's too, to measure them."""
        if build.request.baseline and not build.request.matrix:
            with build.service.database.read() as connection:
                if own := counterpart(connection, build.request):
                    return Change(request=build.request.model_copy(update={"baseline": own}))
        if (gates := build.request.recipe.gates) is None or not gates.rules:
            return None
        wanted = _probes(build, gates, _baseline(build, gates)[0])
        actions = (action for of_build in wanted.values() for action in of_build.values())
        new = {
            name: Step(name=name, variant="", action=action, role=StepRole.PROBE)
            for action in actions
            if (name := _PROBE + action.key) not in build.steps
        }
        return Change(Plan(new)) if new else None

    def conclude(self, build: Build) -> Conclusion | None:
        if (gates := build.request.recipe.gates) is None or not gates.rules:
            return None
        baseline, problems = _baseline(build, gates)
        for seq, actions in _probes(build, gates, baseline).items():
            ran = {name: build.steps.get(_PROBE + action.key) for name, action in actions.items()}
            probes.record(build.service, seq, {name: s.result for name, s in ran.items() if s})
        with build.service.database.read() as connection:
            base = None
            if baseline:
                base = _side(
                    connection, baseline.seq, Request.model_validate_json(baseline.request)
                )
            judged = judge(gates, _side(connection, build.seq, build.request), base)
            problems += report.stored_summary(connection, build.seq).problems
        if "slower" in judged:
            judged["slower"], gaps = slower.judge(build, gates)
            problems += gaps
        for name, each in judged.items():
            problems += _problems(build.id, gates, name, each)
        fails = any(problem.severity == "error" for problem in problems)
        summary = GateReport(
            status="failed" if fails else "warned" if problems else "passed",
            baseline=baseline.id if baseline else None,
            gates=list(_results(gates, judged)),
            problems=problems,
        )
        findings = [finding for each in judged.values() for finding in each.findings]
        return Conclusion(problems=problems, write=_storing(build.seq, summary, findings))


def show(service: Service, build: Record) -> GateReport:
    refuse_matrix(build, "gates")
    with service.database.read() as connection:
        stored = connection.scalar(select(gate_reports.c.summary).filter_by(build=build.seq))
    return GateReport.model_validate_json(stored) if stored else GateReport(status="not-run")


def list_findings(service: Service, build: Record, paging: Paging) -> Page[Finding]:
    """Failures first, then warnings, then what was waived."""
    with service.database.read() as connection:
        query = select(gate_findings).filter_by(build=build.seq)
        rows, cursor = paging.fetch(connection, query, gate_findings.c.number)
    return Page(items=[Finding.model_validate_json(row.document) for row in rows], next=cursor)


def _baseline(of: Build, gates: Gates) -> tuple[Record | None, list[Problem]]:
    relative = [name for name, rule in gates.rules.items() if isinstance(rule, Tolerance)]
    if not relative:
        return None, []
    if not isinstance(found := baseline_of(of), str):
        return found, []
    cause = f"{', '.join(relative)} did not run, since {found}."
    remedy = "Name a finished build with --baseline ID."
    fails = gates.missing_baseline == "fail"
    return None, [Problem("error" if fails else "warning", "no-baseline", cause, remedy)]


def _probes(build: Build, gates: Gates, baseline: Record | None) -> dict[int, dict[str, Action]]:
    report.make(build.service, build.seq)
    measured = [build.seq] if gates.rules.keys() & SPILL_GATES else []
    measured += [baseline.seq] if baseline and gates.new_spills else []
    return {seq: probes.needed(build.service, seq) for seq in measured}


def _side(connection: Connection, seq: int, request: Request) -> Side:
    sizes = {path: entry.size for path, entry in read_artifacts(connection, seq).items()}
    return Side(list(request.variants), report.stored_kernels(connection, seq), sizes)


def _problems(build_id: str, gates: Gates, name: GateName, judged: Judged) -> Iterator[Problem]:
    if found := [finding.message for finding in judged.findings if finding.outcome != "waived"]:
        more = [f"… and {len(found) - _MOST_NAMED:,} more"] if len(found) > _MOST_NAMED else []
        fails = gates.rules[name].action == "fail"
        yield Problem(
            "error" if fails else "warning",
            f"gate-{name.replace('_', '-')}",
            "\n".join(
                [f"The gate {name} {'failed' if fails else 'warns'}:", *found[:_MOST_NAMED], *more]
            ),
            f"Fix it, or waive it under [[gates.waive]]. `cukiln gates {build_id}` lists every "
            "finding.",
        )
    if name != "slower" and (judged.not_checked or not judged.checked):
        cause = f"The gate {name} found no machine code to check."
        if judged.not_checked:
            cause = (
                f"The gate {name} could not check {wording.count(judged.not_checked, 'kernel')}: "
                "this build did not compile them, or the baseline lacks their arch or variant."
            )
        remedy = f"`cukiln kernels {build_id}` shows the figures."
        rule = gates.rules[name]
        # A baseline may rightly lack an arch that is new, and would then never be replaced.
        checked_nothing = not judged.checked and not (
            judged.not_checked and isinstance(rule, Tolerance)
        )
        if checked_nothing and rule.action == "fail":
            remedy += ' Build machine code, or give the gate action = "warn".'
            yield Problem("error", "gate-incomplete", cause, remedy)
        else:
            yield Problem("warning", "gate-incomplete", cause, remedy)


def _results(gates: Gates, judged: Mapping[GateName, Judged]) -> Iterator[GateResult]:
    for name, rule in gates.rules.items():
        each = judged.get(name, Judged())
        waived = sum(finding.outcome == "waived" for finding in each.findings)
        found = len(each.findings) - waived
        beyond = "failed" if rule.action == "fail" else "warned"
        clear = "not-checked" if each.not_checked else "passed"
        yield GateResult(
            gate=name,
            action=rule.action,
            limit=rule.limit,
            status=beyond if found else clear if each.checked else "not-run",
            checked=each.checked,
            not_checked=each.not_checked,
            findings=found,
            waived=waived,
        )


def _storing(seq: int, summary: GateReport, findings: list[Finding]) -> Callable[[Ledger], None]:
    findings.sort(key=lambda finding: _ORDER.index(finding.outcome))
    summary_row = {"build": seq, "summary": summary.model_dump_json()}
    rows = [
        {"build": seq, "number": number, "document": finding.model_dump_json()}
        for number, finding in enumerate(findings, 1)
    ]

    def write(ledger: Ledger) -> None:
        upsert(ledger.connection, gate_reports, [summary_row])
        upsert(ledger.connection, gate_findings, rows)

    return write
