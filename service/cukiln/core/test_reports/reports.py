"""Writes a build's merged JUnit file and its JSON summary."""

import json
import re
from collections.abc import Sequence
from xml.etree import ElementTree

from pydantic import BaseModel

from cukiln.core.test_reports.cases import Case, GpuKind, Outcome, count

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Tested(BaseModel):
    """One [tests.*] table in one variant."""

    name: str
    variant: str
    step: str
    outcome: Outcome
    cached: bool
    gpu: GpuKind | None
    seconds: float
    attachments: list[str]
    cases: list[Case]


def totals(tests: Sequence[Tested]) -> dict[str, int]:
    return count(case for test in tests for case in test.cases)


def summary(tests: Sequence[Tested]) -> bytes:
    each = [
        test.model_dump(exclude={"cases"})
        | count(test.cases)
        | {"cases": [case.model_dump(exclude_defaults=True) for case in test.cases]}
        for test in tests
    ]
    return json.dumps({"format": 1, **totals(tests), "tests": each}, indent=1).encode() + b"\n"


def merged_junit(tests: Sequence[Tested]) -> bytes:
    everything = [case for test in tests for case in test.cases]
    root = ElementTree.Element("testsuites", {"name": "cukiln", **_counts(everything)})
    for test in tests:
        title = f"{test.variant}/{test.name}"
        suite = _add(root, "testsuite", name=title, time=f"{test.seconds}", **_counts(test.cases))
        properties = _add(suite, "properties")
        _add(properties, "property", name="cached", value=json.dumps(test.cached))
        for name, value in test.gpu.model_dump().items() if test.gpu else ():
            _add(properties, "property", name=f"gpu.{name}", value=value)
        for case in test.cases:
            # Forges tell cases apart by class and name alone.
            classname = f"{title}.{case.suite}" if case.suite else title
            element = _add(
                suite, "testcase", classname=classname, name=case.name, time=f"{case.seconds}"
            )
            if case.outcome == "failed":
                _add(element, "failure", message=case.message).text = _clean(case.detail)
            elif case.outcome == "not_run":
                _add(element, "skipped", type="not-run", message=f"Not run: {case.message}")
            elif case.outcome == "skipped":
                _add(element, "skipped", message=case.message)
    ElementTree.indent(root)
    content: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return content + b"\n"


def _counts(cases: Sequence[Case]) -> dict[str, str]:
    counted = count(cases)
    return {
        "tests": str(len(cases)),
        "failures": str(counted["failed"]),
        "errors": "0",
        "skipped": str(counted["skipped"] + counted["not_run"]),
    }


def _add(parent: ElementTree.Element, tag: str, **attributes: str) -> ElementTree.Element:
    return ElementTree.SubElement(parent, tag, {k: _clean(v) for k, v in attributes.items()})


def _clean(text: str) -> str:
    """A log may hold characters, such as a colour's escape, that XML cannot."""
    return _NOT_XML.sub("\ufffd", text)
