"""A status lands in the pipeline that the merge request shows, and none stays pending."""

import pytest
from ci.forge_api import FORK, OWN
from ci.hooked import slow_recipe
from support.service import eventually

pytestmark = pytest.mark.system
HEAD, MERGE = "refs/merge-requests/7/head", "refs/merge-requests/7/merge"


def jobs(made):
    return [state for each in made.api.pipelines for state in each["jobs"].values()]


def shown(made):
    return list(made.api.head_pipeline()["jobs"].values())


def test_a_merge_requests_own_pipeline_gets_the_status(project):
    made = project("gitlab")
    made.api.add_pipeline(made.head, HEAD, "merge_request_event")
    made.api.add_pipeline(made.head, "topic", "push")
    made.told(made.pull())
    assert shown(made) == jobs(made) == ["success"]


def test_a_pipeline_of_merged_results_gets_only_its_own_commits_status(project):
    made = project("gitlab")
    tree, topic = f"{made.head}^{{tree}}", made.repository.commit({"notes": "1"})
    merged = made.repository.git("commit-tree", tree, "-p", made.head, "-p", topic, "-m", "Merge")
    made.api.add_pipeline(merged, MERGE, "merge_request_event")
    made.told(made.pull(topic))
    assert shown(made) == ["success"]
    made.told(made.pull(made.repository.commit({"k.cu": "broken"})))
    assert shown(made) == ["success"]


@pytest.mark.parametrize("lost", [[], ["set_status"]])
def test_a_pipeline_that_starts_late_gets_the_result_and_the_first_is_closed(project, lost):
    made = project("gitlab", files={"cukiln.toml": slow_recipe()})
    made.api.lost_answers = [*lost]
    delivery = made.pull()
    eventually(lambda: jobs(made) == ["pending"])
    made.api.add_pipeline(made.head, HEAD, "merge_request_event")
    made.service.http.post(f"/builds/{delivery['build']}/cancel").raise_for_status()
    made.told(delivery)
    assert jobs(made) == ["canceled", "canceled"]


@pytest.mark.parametrize("developer_in", [{OWN, FORK}, {OWN}])
def test_a_forks_status_goes_to_the_fork_if_the_token_may_write_there(project, developer_in):
    made = project("gitlab", forks=True)
    made.api.developer_in = developer_in
    assert {each["state"] for each in made.told(made.pull(fork=True))} == {"sent"}
    (pipeline,) = made.api.pipelines
    assert jobs(made) == ["success"]
    assert (made.api.head_pipeline() == pipeline) == (FORK in developer_in)
