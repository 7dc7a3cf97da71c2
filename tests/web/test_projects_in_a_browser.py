"""The Projects pages say how builds ended and what is wrong, and their forms keep what is typed."""

import uuid

import httpx
import pytest
from ci import payloads
from ci.forge_api import TOKEN, running_api
from ci.hooked import KERNEL, RECIPE, Hooked, slow_recipe
from playwright.sync_api import expect
from support.forge import running_forge
from support.service import eventually, running_service

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """One that may clone from loopback only."""
    with running_service(tmp_path_factory.mktemp("home"), git_allow="http://127.0.0.1") as started:
        yield started


@pytest.fixture
def made(service, tmp_path):
    with running_forge(tmp_path) as git_host, running_api("github") as api:
        repository = git_host.repository({"k.cu": KERNEL, "cukiln.toml": RECIPE})
        project = Hooked(service, repository, api, flags=["TYPE=unsigned int"], paths=["my src"])
        yield project
        project.remove()


def send(page, button):
    with page.expect_navigation():
        page.get_by_role("button", name=button, exact=True).click()


def stored(made):
    return made.service.http.get(made.path).json()


def ping(project, secret):
    headers, body = payloads.delivery("github", ("ping", {}), secret)
    return httpx.post(project["hook_url"], headers=headers, content=body, timeout=900).status_code


def test_a_delivery_shows_how_its_build_ended(visit, made):
    made.change(flags=[], paths=[])
    failed = made.push(made.repository.commit({"k.cu": "broken"}))
    slow = made.push(made.repository.commit({"cukiln.toml": slow_recipe()}))
    made.built(failed)
    made.service.http.post(f"/builds/{slow['build']}/cancel").raise_for_status()
    page = visit(made.path)
    for delivery, status in ((failed, "Failed"), (slow, "Cancelled")):
        assert page.locator(f"#delivery-{delivery['id']} td").first.inner_text().strip() == status


def test_nothing_is_said_of_a_recipe_that_was_never_read(pages, made):
    source = {"git": {"url": made.repository.url, "ref": "nope"}}
    unread = made.service.submit(source=source, wait=800)["id"]
    for tab in ("gates", "tests", "benchmarks"):
        assert f"failed before its {tab}" in pages.get(f"/builds/{unread}/{tab}").text
    assert unread not in pages.get("/compare").text
    refusal = pages.get(f"/compare?before={unread}&after={unread}").text
    assert "ended before its sources were read" in refusal


def test_a_flag_that_could_never_build_is_refused_at_once(made):
    answer = made.service.http.patch(made.path, json={"flags": ["1x=2"]})
    assert (answer.status_code, answer.json()["code"]) == (422, "bad-flag")


def test_its_builds_are_those_that_it_started_whatever_its_url(visit, made):
    made.change(flags=[], paths=[])
    own = made.push(made.repository.commit({"note": ""}))["build"]
    made.service.submit(source={"git": {"url": made.repository.url}})
    made.change(git=f"{made.repository.url}-moved")
    page = visit(made.path)
    page.get_by_role("link", name="Its builds").click()
    expect(page.locator("tbody tr")).to_have_id(f"build-{own}")


def test_a_refused_add_keeps_the_token_and_the_secret_is_made(visit, made):
    page, name = visit("/projects", refusals=True), f"p{uuid.uuid4().hex[:8]}"
    page.get_by_label("Name").fill("two words")
    page.get_by_label("Repository URL").fill(made.repository.url)
    page.get_by_label("Forge token").fill(TOKEN)
    page.get_by_label("Branches").fill("main, dev")
    send(page, "Add project")
    expect(page.locator("#add .notice")).to_be_in_viewport()
    notice = page.locator("#add .notice").inner_text()
    assert '"Name" is not valid: it must be up to 64 letters, digits' in notice
    assert TOKEN not in page.content()
    page.get_by_label("Name").fill(name)
    send(page, "Add project")
    project = made.service.http.get(f"/projects/{name}").json()
    assert (project["has_forge_token"], project["branches"]) == (True, ["main", "dev"])
    page.reload()
    first = page.locator("#secret").inner_text()
    assert ping(project, first) == 200

    page.get_by_label("Make a new secret").check()
    page.get_by_label("Remove the token").check()
    send(page, "Save")
    expect(page.locator("#secret")).to_be_in_viewport()
    assert (ping(project, first), ping(project, page.locator("#secret").inner_text())) == (401, 200)
    assert not made.service.http.get(f"/projects/{name}").json()["has_forge_token"]
    made.service.http.patch(f"/projects/{name}", json={"secret": "other"}).raise_for_status()
    page.reload()
    assert page.locator("#secret").count() == 0


def test_a_refused_save_keeps_every_edit(visit, made):
    page = visit(made.path, refusals=True)
    page.get_by_label("Flags").fill("TYPE=unsigned long\nWIDE=on,off")
    page.get_by_label("these paths").fill('"my src", include')
    page.get_by_label("Webhook secret").fill("a typed secret")
    page.get_by_label("Build forks").check()
    page.get_by_label("Toolchain").fill("cuda-1.0")
    send(page, "Save")
    expect(page.locator("#settings .notice")).to_be_in_viewport()
    page.get_by_label("Toolchain").fill("")
    send(page, "Save")
    expect(page.get_by_text("Saved")).to_be_in_viewport()
    project = stored(made)
    assert project["flags"] == ["TYPE=unsigned long", "WIDE=on,off"]
    assert (project["paths"], project["forks"]) == (["my src", "include"], True)
    assert ping(project, "a typed secret") == 200


def test_a_save_undoes_no_change_of_another_admin(visit, made):
    page = visit(made.path, refusals=True)
    before = made.change(tags=["v*"], forks=True)
    page.get_by_label("Branches").fill("main")
    send(page, "Save")
    assert stored(made) == before | {"branches": ["main"]}
    made.change(branches=["theirs"])
    page.get_by_label("Branches").fill("mine")
    send(page, "Save")
    assert "theirs" in page.locator("#settings .notice").inner_text()
    assert stored(made)["branches"] == ["theirs"]
    send(page, "Save")
    assert stored(made)["branches"] == ["mine"]


def test_a_badges_url_is_offered_only_once_it_works(visit, made):
    page = visit(made.path)
    assert "/badges/" not in page.content()
    page.get_by_label("Show the badge").check()
    send(page, "Save")
    assert httpx.get(page.get_by_text("/badges/").inner_text(), timeout=900).status_code == 200


@pytest.mark.parametrize("width", [1300, 390])
def test_the_list_says_what_is_wrong_and_what_to_do(visit, made, width):
    made.change(paths=[], forge_token="revoked")
    made.told(made.pull())
    made.api.faults.append((429, {"Retry-After": 3000}, "Slow down"))
    made.push()
    eventually(lambda: "rate-limited" in made.troubles())
    ping(stored(made), "a wrong secret")
    page = visit("/projects")
    page.set_viewport_size({"width": width, "height": 900})
    row = page.locator(f"#project-{made.name}").inner_text()
    for advice in ("a new forge token", "rate limit holds until", "the project's secret"):
        assert advice in row
    # A card clips what is too wide for it, so the page's own width would not show that.
    too_wide = "all => all.filter(each => each.scrollWidth > each.clientWidth).length"
    for path in ("/projects", made.path):
        page.goto(path)
        assert page.locator("html, .card").evaluate_all(too_wide) == 0
