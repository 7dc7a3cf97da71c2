"""Statuses and comments, against servers that fail as GitHub and GitLab say that they do."""

import time

import pytest
from ci.forge_api import TOKEN, running_api
from ci.hooked import KERNEL, RECIPE, Hooked
from support import timed
from support.service import eventually, running_service

pytestmark = pytest.mark.system


@pytest.mark.parametrize("forge", ["github", "gitlab"])
def test_a_lost_answer_doubles_no_comment_and_a_deleted_one_comes_back(project, forge):
    made = project(forge)
    chatter = dict.fromkeys(range(1, 121), "A remark.")
    made.api.comments |= chatter
    made.api.hidden = {1, 120}
    made.api.lost_answers += ["set_status", "add_comment"]
    first = made.pull()
    assert [each["state"] for each in made.told(first)] == ["sent"] * 3
    assert made.api.states(made.head)[-2:] == ["pending", "success"]
    assert made.api.statuses[-1]["context"] == f"cukiln/{made.name}/pull-request"
    assert made.api.statuses[-1]["target_url"] == made.built(first)["url"]
    (ours,) = made.api.comments.keys() - chatter

    broken = made.repository.commit({"k.cu": "int x = missing;\n"})
    made.told(made.pull(broken))
    assert made.api.states(broken) == ["pending", "failure" if forge == "github" else "failed"]
    assert made.api.comments.keys() - chatter == {ours}
    assert '"missing" is undefined' in made.api.comments.pop(ours)
    made.told(made.pull())
    assert len(made.api.comments.keys() - chatter) == 1


def test_the_comment_has_the_measured_change_and_says_what_was_not_run(project):
    on_a_gpu = '[benchmarks.launches]\nrun = ["true"]\n'
    made = project(files=timed.files(100) | {"cukiln.toml": timed.RECIPE + on_a_gpu})
    made.told(made.push())
    slower = made.repository.commit(timed.files(110))
    made.told(made.pull(slower))
    (comment,) = made.api.comments.values()
    assert "| 100.0 µs | 110.0 µs | +10.0% (+10.0% to +10.0%) | **slower** |" in comment
    assert "**Benchmarks NOT RUN: 1.**" in comment and "The gate slower failed" in comment
    assert made.api.states(slower)[-1] == "failure"
    assert "1 NOT RUN" in made.api.statuses[-1]["description"]


@pytest.mark.parametrize(
    ("forge", "status", "headers"),
    [
        ("github", 403, {"x-ratelimit-remaining": 0, "x-ratelimit-reset": None}),
        ("github", 403, {"retry-after": 3}),
        ("gitlab", 429, {"RateLimit-Remaining": 0, "RateLimit-Reset": None}),
    ],
)
def test_a_rate_limit_holds_all_of_a_projects_notices(project, forge, status, headers):
    made, reset = project(forge), int(time.time()) + 3
    headers = {name: reset if value is None else value for name, value in headers.items()}
    made.api.faults.append((status, headers, "You have exceeded a rate limit"))
    for delivery in (made.push(), made.pull()):
        assert {each["state"] for each in made.told(delivery)} == {"sent"}
    assert made.api.times[1] >= reset


def test_a_bad_token_is_reported_once_and_fails_no_build(project):
    made = project(forge_token="revoked-token")
    delivery = made.push()
    assert made.built(delivery)["status"] == "succeeded"
    for notice in made.told(delivery):
        assert (notice["state"], notice["attempts"]) == ("failed", 1)
        assert "401" in notice["error"]
        assert "revoked-token" not in notice["error"]
    made.change(forge_token=TOKEN)
    made.told(made.service.http.post(f"{made.path}/deliveries/{delivery['id']}/replay").json())
    assert made.api.states(made.head) == ["pending", "success"]


def test_statuses_outlast_an_outage_and_a_restart_in_order(git_host, tmp_path):
    repository = git_host.repository({"k.cu": KERNEL, "cukiln.toml": RECIPE})
    with running_api("github") as api:
        api.is_down = True
        with running_service(tmp_path, git_allow=git_host.url) as first:
            made = Hooked(first, repository, api)
            delivery = made.push()
            assert made.built(delivery)["status"] == "succeeded"
            eventually(lambda: made.notices(delivery)[0]["error"])
            assert made.notices(delivery)[1]["attempts"] == 0
        api.is_down = False
        with running_service(tmp_path, "--no-worker", git_allow=git_host.url) as made.service:
            made.told(delivery)
    assert api.states(repository.head) == ["pending", "success"]
