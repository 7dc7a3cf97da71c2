import shutil

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright
from support.service import kernel, running_service

TIMEOUT_MS = 240_000


@pytest.fixture(scope="session")
def service(service, new_database, tmp_path_factory):
    """The shared one, and then one on PostgreSQL."""
    if not (settings := new_database()):
        yield service
        return
    with running_service(tmp_path_factory.mktemp("home"), **settings) as started:
        yield started


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        expect.set_options(timeout=TIMEOUT_MS)
        chromium = shutil.which("chromium")
        assert chromium, "These tests need Chromium: apt-get install chromium"
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, service):
    """Opens a page by the sign-in form. A console error or a foreign request fails the test.

    Chromium also logs a refused form as an error, which `refusals` lets pass.
    """
    context = browser.new_context(base_url=service.url)
    context.set_default_timeout(TIMEOUT_MS)
    page, faults, expected = context.new_page(), [], []
    page.on("console", lambda line: line.type in ("error", "warning") and faults.append(line.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("request", lambda it: it.url.startswith(service.url) or faults.append(it.url))

    def signed_in(path, token=service.token, refusals=False):
        expected.extend([f"status of {code}" for code in (409, 413, 422)] if refusals else [])
        page.goto(path)
        page.get_by_label("Token").fill(token)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        return page

    yield signed_in
    context.close()
    assert [each for each in faults if not any(words in each for words in expected)] == []


@pytest.fixture
def pages(service):
    """Reads pages with a bearer token."""
    with httpx.Client(base_url=service.url, headers=service.http.headers, timeout=900) as client:
        yield client


@pytest.fixture
def new_token(service):
    def create(role):
        return service.http.post("/tokens", json={"name": role, "role": role}).json()

    return create


@pytest.fixture(scope="package")
def built(service):
    """Two variants of one kernel, which differ in code."""
    source = kernel("#ifdef WIDE\n out[1] = out[2] * out[3];\n#endif\n *out = 1;")
    return service.build({"pair.cu": source}, flags={"WIDE": [True, False]})
