"""Reading reports that no well-behaved runner writes, and merging any."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from junitparser import JUnitXml
from support.tested import junit

from cukiln.core.problems import Problem
from cukiln.core.test_reports import reports
from cukiln.core.test_reports.cases import Case, count
from cukiln.core.test_reports.judging import judge
from cukiln.core.test_reports.junit import MAX_BYTES, MAX_ELEMENTS, BadReportError, read_junit

LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
REFUSED = {
    "entities": (lambda: f'<!DOCTYPE a [<!ENTITY e0 "ha">{LAUGHS}]>' + junit("&e12;"), "DOCTYPE"),
    "external": (lambda: '<!DOCTYPE a SYSTEM "other.dtd">' + junit(), "DOCTYPE"),
    "deep": (lambda: "<testsuite>" * 100_000, "nests deeper"),
    "huge": (lambda: junit(" " * MAX_BYTES), "32 MiB"),
    "wide": (lambda: junit("<a/>" * MAX_ELEMENTS), "elements"),
    "cut short": (lambda: '<testsuite><testcase name="a"/>', "well-formed"),
    "empty": (lambda: "", "well-formed"),
    "html": (lambda: '<html><testcase name="a"/></html>', "root is <html>"),
    "encoding": (lambda: '<?xml version="1.0" encoding="nonsense"?>' + junit(), "well-formed"),
}
CASES = st.lists(
    st.builds(
        Case,
        name=st.text(min_size=1, max_size=20),
        outcome=st.sampled_from(["passed", "failed", "skipped"]),
        seconds=st.just(0),
        message=st.text(max_size=20),
        detail=st.text(max_size=20),
    ),
    max_size=6,
)


@pytest.mark.parametrize("kind", REFUSED)
def test_a_hostile_or_broken_report_is_refused_with_its_reason(kind):
    make, reason = REFUSED[kind]
    with pytest.raises(BadReportError, match=reason):
        read_junit(make().encode())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_report_is_read_however_it_was_saved(encoding):
    text = "\r\n" + junit('<testcase name="größe" time="1,5"/>')
    assert [case.name for case in read_junit(text.encode(encoding))] == ["größe"]


def test_cases_are_counted_whatever_the_totals_claim():
    text = """<testsuites tests="9" failures="0"><testsuite name="a"><testsuite name="b">
        <testcase name="x" time="nan"/><testcase name="x"><failure/></testcase></testsuite>
        <error message="setup broke"/></testsuite></testsuites>"""
    assert [case.outcome for case in read_junit(text.encode())] == ["passed", "failed", "failed"]


@given(st.sampled_from([0, 1, 139]), st.none() | CASES, st.booleans())
def test_only_status_0_with_a_case_that_ran_and_no_failure_passes(status, reported, is_stopped):
    fault = Problem("error", "timed-out", "It ran too long.") if is_stopped else None
    cases, problem = judge("t", status, reported, fault, "")
    outcomes = {"passed"} if reported is None else {case.outcome for case in reported}
    passes = not status and not is_stopped and outcomes - {"skipped"} == {"passed"}
    assert (problem is None) == passes == (count(cases)["failed"] == 0)


@given(CASES)
def test_another_reader_finds_the_same_cases_in_the_merged_report(cases):
    fields = {"cached": False, "gpu": None, "seconds": 0, "attachments": [], "step": ""}
    test = reports.Tested(name="t", variant="v", outcome="passed", cases=cases, **fields)
    merged = reports.merged_junit([test])
    (suite,) = JUnitXml.fromstring(merged)
    kinds = {"Failure": "failed", "Skipped": "skipped"}
    found = [kinds[type(case.result[0]).__name__] if case.result else "passed" for case in suite]
    assert found == [case.outcome for case in cases]
    assert count(read_junit(merged)) == count(cases)
