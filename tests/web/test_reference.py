"""The API's page, and the OpenAPI document that it is made from."""

import json
import re
import subprocess
from html import unescape

import httpx
import pytest

from cukiln.api.application import create_app


@pytest.fixture
def reference(service):
    return httpx.get(f"{service.url}/docs", timeout=900).text


def undescribed_fields(node):
    if isinstance(node, dict):
        for name, field in node.get("properties", {}).items():
            if not field.get("description", "").strip():
                yield f"{node['title']}.{name}"
        node = list(node.values())
    for each in node if isinstance(node, list) else ():
        yield from undescribed_fields(each)


def test_every_field_and_parameter_has_a_description():
    document = create_app(None).openapi()
    parameters = {
        f"{operation['operationId']}({each['name']})"
        for operations in document["paths"].values()
        for operation in operations.values()
        for each in operation.get("parameters", ())
        if not each.get("description", "").strip()
    }
    lacking = sorted({*undescribed_fields(document), *parameters})
    assert not lacking, f"Describe these: {' '.join(lacking)}"


def test_the_first_call_builds_as_shown_and_as_copied(service, reference, new_token):
    card = reference.partition('id="first-call"')[2]
    shown = unescape(re.search(r"<pre>(.*?)</pre>", card, re.DOTALL)[1])
    assert unescape(re.search(r'data-copy="([^"]*)"', card)[1]) == shown
    env = service.env | {"CUKILN_TOKEN": new_token("builder")["secret"]}
    build = json.loads(subprocess.check_output(["sh", "-ec", shown], env=env))
    assert build.get("status") == "succeeded", build
    assert list(service.hashes(build)) == ["default/kernels/sm_80/k.cubin"]


def test_each_route_shows_its_role(reference):
    summaries = re.findall(r"<summary>(.*?)</summary>", reference)
    words = (re.findall(r">([^<]+)</span>", each) for each in summaries)
    roles = {f"{method} {path}": role for role, method, path, _ in words}
    assert roles["GET /healthz"] == "no token"
    assert roles["GET /api/v1/builds"] == roles["GET /indexes/{index}/simple/"] == "viewer"
    assert roles["POST /api/v1/builds"] == "builder"
    assert roles["GET /api/v1/tokens"] == "admin"


def test_every_type_links_to_one_entry_with_its_fields(reference):
    ids = re.findall(r' id="([^"]+)"', reference)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'<a href="#([^"]+)"', reference)) <= set(ids)
    # This one is two levels down in a request's body.
    assert "Git LFS" in reference.partition('id="body-GitSource"')[2].partition("</details>")[0]


@pytest.mark.system
@pytest.mark.parametrize("width", [1300, 390])
def test_a_link_opens_its_entry_and_nothing_overflows(visit, width):
    page = visit("/")
    page.set_viewport_size({"width": width, "height": 900})
    page.goto("/docs")
    page.get_by_role("link", name="list its artifacts").click()
    page.locator("#list_artifacts").get_by_role("link", name="Page of Artifact").click()
    page.locator("#Page_Artifact_").wait_for()
    page.evaluate("document.querySelectorAll('details').forEach(each => { each.open = true; })")
    # A card clips what is too wide for it, so the page's own width would not show that.
    too_wide = "all => all.filter(each => each.scrollWidth > each.clientWidth).map(each => each.id)"
    assert page.locator(".operation > .stack").evaluate_all(too_wide) == []
