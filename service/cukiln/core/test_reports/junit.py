"""Reads JUnit XML as gtest, ctest and pytest write it. The file's own totals are ignored."""

import math
from xml.parsers import expat

from cukiln.core.limits import MIB
from cukiln.core.problems import CukilnError
from cukiln.core.test_reports.cases import Case

MAX_BYTES = 32 * MIB
MAX_CASES = 200_000
MAX_ELEMENTS = 1_000_000
MAX_DEPTH = 50
_LONGEST_NAME = 1000
_LONGEST_DETAIL = 8000
_SUITES = ("testsuites", "testsuite")
_FAULTS = ("failure", "error")
_CTEST_COULD_NOT_START = (
    "Unable to find executable",
    "Required Files Missing",
    "Missing Configuration",
    "Fixture dependency failed",
    "Failed to start",
    "Failed to change working directory",
)


class BadReportError(CukilnError):
    def __init__(self, cause: str) -> None:
        super().__init__("bad-report", cause)


def require_size(size: int) -> None:
    if size > MAX_BYTES:
        raise BadReportError(f"it is larger than the limit of {MAX_BYTES // MIB} MiB")


def read_junit(content: bytes) -> list[Case]:
    require_size(len(content))
    reader, parser = _Reader(), expat.ParserCreate()
    parser.buffer_text = True
    parser.StartDoctypeDeclHandler = _refuse_doctype
    parser.StartElementHandler = reader.start
    parser.EndElementHandler = reader.end
    parser.CharacterDataHandler = reader.text
    try:
        # A script's here-document often leaves a blank line before the declaration.
        parser.Parse(content.lstrip(), True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise BadReportError(f"it is not well-formed XML ({error})") from error
    return reader.cases


def _refuse_doctype(*_: object) -> None:
    """Without one there is no entity to expand or to fetch."""
    raise BadReportError("it has a DOCTYPE, which no JUnit file needs")


class _Reader:
    def __init__(self) -> None:
        self.cases: list[Case] = []
        self._open: list[tuple[str, dict[str, str]]] = []
        self._elements = 0
        self._case: Case | None = None
        self._case_depth = 0
        self._has_error = False

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._elements += 1
        if not self._open and tag not in _SUITES:
            raise BadReportError(f"its root is <{tag[:50]}>, not <testsuites> or <testsuite>")
        if len(self._open) >= MAX_DEPTH:
            raise BadReportError(f"it nests deeper than the limit of {MAX_DEPTH}")
        if self._elements > MAX_ELEMENTS or len(self.cases) > MAX_CASES:
            limits = f"{MAX_CASES:,} cases or {MAX_ELEMENTS:,} elements"
            raise BadReportError(f"it contains more than the limit of {limits}")
        # A fault outside any case, as in a suite's setup, counts as a case of its own.
        if self._case is None and (tag == "testcase" or tag in _FAULTS):
            self._begin(attributes)
        if self._case:
            self._note(self._case, tag, attributes.get("message", "")[:_LONGEST_NAME])
        self._open.append((tag, attributes))

    def text(self, text: str) -> None:
        case = self._case
        # ctest puts a failure's words in <system-out>.
        if case and case.outcome == "failed" and len(case.detail) < _LONGEST_DETAIL:
            is_between_tags = self._open[-1][0] == "testcase"
            case.detail = (case.detail + ("\n" if is_between_tags else text))[:_LONGEST_DETAIL]

    def end(self, tag: str) -> None:
        self._open.pop()
        case = self._case
        if case is None or len(self._open) > self._case_depth:
            return
        case.detail, self._case = case.detail.strip(), None
        last = self.cases[-1] if self.cases else None
        # pytest writes a test again when its teardown fails too.
        if last and self._has_error and (last.suite, last.name) == (case.suite, case.name):
            last.outcome, last.message = "failed", last.message or case.message
            last.detail = f"{last.detail}\n{case.detail}".strip()
        else:
            self.cases.append(case)

    def _begin(self, attributes: dict[str, str]) -> None:
        suite = attributes.get("classname") or self._open[-1][1].get("name", "")
        name = attributes.get("name") or "(outside any case)"
        self._case = Case(
            # ctest gives each case its own name as a class.
            suite="" if suite == name else suite[:_LONGEST_NAME],
            name=name[:_LONGEST_NAME],
            outcome="passed",
            seconds=_seconds(attributes.get("time", "0")),
        )
        if attributes.get("status") in ("fail", "failed"):
            self._case.outcome = "failed"
        elif attributes.get("status") in ("notrun", "disabled", "skipped"):
            self._case.outcome = "skipped"
        self._case_depth, self._has_error = len(self._open), False

    def _note(self, case: Case, tag: str, message: str) -> None:
        if tag in _FAULTS:
            case.message = (case.message if case.outcome == "failed" else "") or message
            case.outcome = "failed"
            self._has_error |= tag == "error"
        elif tag == "skipped" and case.outcome != "failed":
            is_ctests = self._open[-1][1].get("status") == "notrun"
            is_broken = is_ctests and message.startswith(_CTEST_COULD_NOT_START)
            case.outcome, case.message = "failed" if is_broken else "skipped", message


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        return 0
    return seconds if math.isfinite(seconds) and seconds > 0 else 0
