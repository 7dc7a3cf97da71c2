"""Every commit gets a last status, which blames it only for its own faults."""

import pytest
from ci import payloads
from ci.hooked import Hooked, slow_recipe
from sqlalchemy import select
from support.service import eventually

from cukiln.store.database import Database
from cukiln.store.tables.ci import projects

pytestmark = pytest.mark.system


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
    database = Database(hooks.settings.get("CUKILN_DATABASE_URL") or hooks.home / "cukiln.db")

    def is_token_gone():
        with database.read() as connection:
            return not connection.scalar(select(projects).filter_by(former_name=made.name))

    eventually(is_token_gone)
