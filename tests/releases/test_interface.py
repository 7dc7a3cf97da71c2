import json

import pytest
from releases.interface import DOCUMENTS, ROOT, breaks, described

EACH = pytest.mark.parametrize("file", DOCUMENTS, ids=lambda file: file.name)
API, RECIPE, NAMES = (json.loads(file.read_text()) for file in DOCUMENTS)
GONE = object()
BODY = "paths|/api/v1/builds|post|requestBody|content|application/json|schema"
BUILD = "components|schemas|Build"
OPTIONS = "properties|commands|properties|build|properties"
VARIABLES = "properties|variables|properties"


def changed(document, path, value):
    copy = inner = json.loads(json.dumps(document))
    *parents, last = path.split("|")
    for part in parents:
        inner = inner[part]
    if value is GONE:
        del inner[last]
    else:
        inner[last] = value
    return copy


@EACH
def test_nothing_that_was_released_breaks(file):
    assert breaks(json.loads(file.read_text()), described(file)) == []


@EACH
def test_all_that_is_new_is_written_down(file):
    unwritten = breaks(described(file), json.loads(file.read_text()))
    assert unwritten == [], f"Run `make interface`, and commit {file.relative_to(ROOT)}."


@pytest.mark.parametrize(
    ("document", "path", "value", "said"),
    [
        (API, "paths|/api/v1/builds/{id}/cancel", GONE, "cancel is gone"),
        (API, "paths|/api/v1/builds|get|parameters", [], "query.limit is gone"),
        (API, "paths|/api/v1/builds|post|responses|202", GONE, "202 is gone"),
        (API, "paths|/healthz|get|security", [{"HTTPBearer": []}], "needs a token"),
        (API, f"{BODY}|properties|only", GONE, "only is gone"),
        (API, f"{BODY}|required", ["archs"], "archs is now required"),
        (API, f"{BODY}|properties|no_cache|default", True, "default has changed"),
        (API, f"{BUILD}|properties|url", GONE, "url is gone"),
        (API, f"{BUILD}|properties|id", {"type": "integer"}, "may now be integer"),
        (API, f"{BUILD}|required", [], "id may now be absent"),
        (API, "components|schemas|BuildStatus|enum", ["queued"], "values is gone"),
        (RECIPE, "$defs|Kernels|properties|include", GONE, "include is gone"),
        (RECIPE, "$defs|Kernels|properties|symbols|enum", ["arch"], "fewer choices"),
        (RECIPE, "properties|description|maxLength", 10, "maxLength is stricter"),
        (RECIPE, "properties|toolchain", {"type": "string"}, "takes no number"),
        (NAMES, f"{OPTIONS}|--only", GONE, "--only is gone"),
        (NAMES, f"{OPTIONS}|--arch|enum", ["a value"], "fewer choices"),
        (NAMES, "properties|settings|properties|CUKILN_JOBS", GONE, "CUKILN_JOBS is gone"),
        (NAMES, f"{VARIABLES}|given to a build tool|properties|MAX_JOBS", GONE, "JOBS is gone"),
        (NAMES, f"{VARIABLES}|read by the CLI|properties|CUKILN_TOKEN", GONE, "TOKEN is gone"),
        (NAMES, "properties|client|properties|download|properties|folder|const", 1, "const"),
    ],
    ids=lambda each: each if isinstance(each, str) and "|" not in each else "",
)
def test_a_break_is_found(document, path, value, said):
    assert any(said in each for each in breaks(document, changed(document, path, value)))


@pytest.mark.parametrize(
    ("document", "path", "value"),
    [
        (API, f"{BODY}|properties|priority", {"type": "integer"}),
        (API, f"{BUILD}|properties|priority", {"type": "integer"}),
        (RECIPE, "properties|description|maxLength", 10**9),
        (NAMES, f"{OPTIONS}|--priority", {"enum": ["a value"]}),
    ],
    ids=["request", "answer", "limit", "option"],
)
def test_an_addition_is_no_break(document, path, value):
    newer = changed(document, path, value)
    assert breaks(document, newer) == []
    assert breaks(newer, document) != []
