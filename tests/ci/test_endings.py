"""Every commit gets a last status, which blames it only for its own faults."""

import uuid

import pytest
from ci import payloads
from ci.hooked import Hooked, slow_recipe
from sqlalchemy import select
from support.forge import lfs_pointer
from support.service import eventually

from cukiln.store.database import Database
from cukiln.store.tables.ci import projects

pytestmark = pytest.mark.system


def is_kept(hooks, name):
    """Whether a removed project still has its token, and so may still post."""
    database = Database(hooks.settings.get("CUKILN_DATABASE_URL") or hooks.home / "cukiln.db")
    with database.read() as connection:
        return bool(connection.scalar(select(projects).filter_by(former_name=name)))


def test_a_merge_queue_gets_the_pull_requests_status(project):
    made = project(branches=["main"])
    made.built(made.push())
    group = made.repository.commit({"notes": "queued"})
    delivery = made.send(payloads.merge_group(group))
    assert [each["kind"] for each in made.told(delivery)] == ["pending", "result"]
    assert made.api.states(group) == ["pending", "success"]
    last = made.api.statuses[-1]
    assert last["context"] == f"cukiln/{made.name}/pull-request"
    assert last["description"] == "The build passed; 0 compiled, 1 from the cache"


def test_a_group_that_leaves_the_queue_is_cancelled_unless_it_was_merged(project):
    made = project(files={"cukiln.toml": slow_recipe()})
    delivery = made.send(payloads.merge_group(made.head))
    made.send(payloads.merge_group(made.head, destroyed="merged"))
    made.send(payloads.merge_group("a" * 40, destroyed="dequeued"))
    assert made.service.get({"id": delivery["build"]})["status"] in ("queued", "running")
    made.send(payloads.merge_group(made.head, destroyed="dequeued"))
    assert made.built(delivery)["status"] == "cancelled"
    assert made.send(payloads.merge_group("a" * 40))["outcome"] == "ignored"


@pytest.mark.parametrize("forge", ["github", "gitlab"])
def test_a_late_delivery_builds_no_closed_pull_request(project, forge):
    made = project(forge)
    made.pull(closed=True, minute=2)
    assert [made.pull(minute=minute)["outcome"] for minute in (1, 2)] == ["ignored"] * 2
    assert made.pull(reopened=True, minute=2)["outcome"] == "built"
    assert made.pull(made.repository.commit({"notes": ""}), minute=3)["outcome"] == "built"


@pytest.mark.parametrize(("forge", "state"), [("github", "error"), ("gitlab", "canceled")])
@pytest.mark.parametrize("answer", [503, 404])
def test_a_repository_that_cannot_be_fetched_fails_no_commit(
    project, git_host, forge, state, answer
):
    made = project(forge)
    git_host.fail(f"{made.repository.url}/info/refs", answer, answer)
    made.told(made.push())
    assert made.api.states(made.head) == ["pending", state]
    assert "could not fetch" in made.api.statuses[-1]["description"]


@pytest.mark.parametrize("limit", [429, (403, {"Retry-After": 3600})])
def test_the_token_gets_past_a_limit_on_anonymous_fetches(project, git_host, limit):
    made = project()
    git_host.anonymous_faults[made.repository.name] = limit
    made.told(made.push())
    assert made.api.states(made.head) == ["pending", "success"]


def test_a_refused_token_does_not_hide_an_outage(project, git_host):
    made = project()
    git_host.fail(f"{made.repository.url}/info/refs", 503, 401)
    assert [each["code"] for each in made.built(made.push())["problems"]] == ["unreachable"]


def test_no_refusal_by_the_projects_own_repository_fails_a_commit(project, git_host):
    pointer = git_host.in_lfs(uuid.uuid4().bytes)
    made = project(files={".gitattributes": "*.h filter=lfs\n", "a.h": pointer})
    url = made.repository.url
    for path, fault in (
        ("refs", (302, {"Location": f"{url}/info/refs"})),
        ("refs", (302, {"Location": "file:///not-allowed"})),
        ("lfs/objects/batch", 401),
    ):
        git_host.fail(f"{url}/info/refs")
        git_host.fail(f"{url}/info/{path}", *[fault] * 30)
        made.told(made.push(commit := made.repository.commit({})))
        assert made.api.states(commit) == ["pending", "error"], fault


def test_an_lfs_object_or_server_that_the_commit_chose_is_its_fault(project, git_host):
    made = project(files={".gitattributes": "*.h filter=lfs\n", "a.h": lfs_pointer(b"unpushed")})
    git_host.fail(f"{git_host.url}/named/objects/batch", 401, 401)
    elsewhere = made.repository.commit({".lfsconfig": f"[lfs]\nurl = {git_host.url}/named\n"})
    for commit in (made.head, elsewhere):
        made.told(made.push(commit))
        assert made.api.states(commit) == ["pending", "failure"]


def test_a_submodule_that_is_missing_is_the_commits_fault(project):
    made = project()
    commit = made.repository.add_submodule("lib", "../missing.git", "a" * 40)
    made.told(made.push(commit))
    assert made.api.states(commit) == ["pending", "failure"]


def test_a_removed_project_ends_its_commits_even_if_the_forge_is_down(project, hooks):
    made = project(files={"cukiln.toml": slow_recipe()})
    delivery = made.pull()
    eventually(lambda: made.api.states(made.head))
    made.api.is_down = True
    hooks.http.delete(made.path).raise_for_status()
    assert not any(each["name"].startswith(made.name) for each in hooks.items("/projects"))
    again = Hooked(hooks, made.repository, made.api, name=made.name, forge_token=None)
    assert again.deliveries() == []
    made.api.is_down = False
    eventually(lambda: made.api.states(made.head) == ["pending", "error"], seconds=30)
    assert made.api.statuses[-1]["context"] == f"cukiln/{made.name}/pull-request"
    assert made.built(delivery)["status"] == "cancelled"
    assert made.api.comments == {}
    eventually(lambda: not is_kept(hooks, made.name))


@pytest.mark.parametrize("forge", ["github", "gitlab"])
def test_a_removed_projects_status_does_not_replace_its_successors(project, hooks, forge):
    made = project(forge, files={"cukiln.toml": slow_recipe()})
    old = made.pull()
    eventually(lambda: made.notices(old)[0]["state"] == "sent")
    made.api.faults.append((429, {"Retry-After": 3000}, "Slow down"))
    hooks.http.delete(made.path).raise_for_status()
    eventually(lambda: not made.api.faults)
    if forge == "gitlab":
        made.api.add_pipeline(made.head, "refs/merge-requests/7/head", "merge_request_event")
    again = Hooked(hooks, made.repository, made.api, name=made.name, recipe="absent.toml")
    again.told(again.pull())
    eventually(lambda: not is_kept(hooks, made.name), seconds=10)
    if forge == "gitlab":
        assert [[*each["jobs"].values()] for each in made.api.pipelines] == [["failed"]] * 2
