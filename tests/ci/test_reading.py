"""Proofs, payloads, filters and API addresses, with no service."""

import base64
import hmac

import pytest
from ci.payloads import SECRET, ZERO, delivery, pull, push
from hypothesis import given
from hypothesis import strategies as st

from cukiln.core.ci.addresses import repository_api
from cukiln.core.ci.events import Event, Forge
from cukiln.core.ci.payloads import read_event
from cukiln.core.ci.project import ProjectSettings, why_not_built
from cukiln.core.ci.proofs import Hook
from cukiln.core.problems import RefusedError, UnauthorizedError

COMMIT = "c" * 40
each_forge = pytest.mark.parametrize("forge", list(Forge))


def read(forge, event):
    return read_event(Hook(forge, *delivery(forge, event)))


@each_forge
@pytest.mark.parametrize("as_form", [False, True])
def test_only_the_secret_proves_a_delivery(forge, as_form):
    event = push(forge, COMMIT, "refs/heads/a+b&ü")
    hook = Hook(forge, *delivery(forge, event, as_form=as_form))
    hook.check(SECRET, 0)
    assert read_event(hook).name == "a+b&ü"
    others = [delivery(other, event)[0] for other in Forge if other != forge]
    for headers in ({}, delivery(forge, event, "wröng", as_form)[0], *others):
        with pytest.raises(UnauthorizedError):
            Hook(forge, headers, hook.body).check(SECRET, 0)


def test_a_gitlab_signature_covers_the_body_and_expires():
    key, body = b"k" * 32, b"{}"
    secret = f"whsec_{base64.b64encode(key).decode()}"
    signature = base64.b64encode(hmac.digest(key, b"id.1000." + body, "sha256")).decode()
    headers = {"webhook-id": "id", "webhook-timestamp": "1000"}
    headers["webhook-signature"] = f"v1,older v1,{signature}"
    Hook(Forge.GITLAB, headers, body).check(secret, 1010)
    for sent, now in ((b"{ }", 1010), (body, 2000)):
        with pytest.raises(UnauthorizedError):
            Hook(Forge.GITLAB, headers, sent).check(secret, now)


@each_forge
def test_a_redelivery_has_the_same_key(forge):
    headers, body = delivery(forge, push(forge, COMMIT))
    again = headers | {"x-gitea-delivery": "new"}
    assert Hook(forge, headers, body).key == Hook(forge, again, body).key
    assert Hook(forge, headers, body).key != Hook(forge, *delivery(forge, push(forge, ZERO))).key


@each_forge
def test_an_annotated_tag_names_its_commit_and_a_deleted_ref_none(forge):
    tag = read(forge, push(forge, COMMIT, "refs/tags/v1", after="a" * 40))
    assert (tag.ref(forge), tag.commit) == ("refs/tags/v1", COMMIT)
    assert "deleted" in read(forge, push(forge, ZERO))


@each_forge
def test_a_pull_request_tells_whether_it_is_from_a_fork(forge):
    own, forked = (read(forge, pull(forge, COMMIT, fork=fork)) for fork in (False, True))
    assert (own.from_fork, forked.from_fork) == (False, True)
    assert own.updated_at == 1893492000


def test_a_pull_request_without_a_branch_of_the_project_is_from_a_fork():
    name, payload = pull("github", COMMIT)
    payload["pull_request"]["head"]["repo"] = None
    assert read(Forge.GITHUB, (name, payload)).from_fork
    assert read(Forge.GITEA, pull("gitea", COMMIT, branch="refs/pull/7/head")).from_fork


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["id", "ref", "iid"]), inner),
    max_leaves=4,
)


@given(st.sampled_from(list(Forge)), st.sampled_from([push, pull]), st.data())
def test_a_malformed_payload_is_read_or_refused(forge, make, data):
    name, payload = make(forge, COMMIT)
    part = payload.get("pull_request") or payload.get("object_attributes") or payload
    part[data.draw(st.sampled_from(sorted(part)))] = data.draw(_JSON)
    try:
        assert isinstance(read(forge, (name, payload)), Event | str)
    except RefusedError as error:
        assert error.code == "bad-payload"


@pytest.mark.parametrize(
    ("settings", "event", "builds"),
    [
        ({}, push("github", COMMIT, "refs/heads/a/b"), True),
        ({"branches": ["main"]}, push("github", COMMIT, "refs/heads/main/x"), False),
        ({"branches": ["main,", "dev"]}, push("github", COMMIT), True),
        ({"branches": ["dev, main"]}, push("github", COMMIT), True),
        ({"branches": ["a,b"]}, push("github", COMMIT, "refs/heads/a,b"), True),
        ({"branches": ["!wip/*"]}, push("github", COMMIT), True),
        ({"branches": ["*", "!wip/*"]}, push("github", COMMIT, "refs/heads/wip/x"), False),
        ({"tags": []}, push("github", COMMIT, "refs/tags/v1"), False),
        ({"paths": ["src"]}, push("github", COMMIT, changed=["src/a.cu", "README"]), True),
        ({"paths": ["src", "!**/*.md"]}, push("github", COMMIT, changed=["src/a.md"]), False),
        ({"paths": ["src"]}, push("github", COMMIT), False),
        ({"paths": ["src"]}, push("github", COMMIT, forced=True), True),
        ({"paths": ["src"]}, push("github", COMMIT, before=ZERO), True),
        ({"paths": ["src"]}, push("github", COMMIT, total_commits=30), True),
        ({"pull_requests": ["release/*"]}, pull("github", COMMIT), False),
        ({}, pull("github", COMMIT, fork=True), False),
        ({"forks": True}, pull("github", COMMIT, fork=True), True),
    ],
)
def test_the_settings_choose_what_builds(settings, event, builds):
    project = ProjectSettings(git="https://example.org/a/b", forge="github", **settings)
    assert (why_not_built(project, read(Forge.GITHUB, event)) is None) == builds


@pytest.mark.parametrize(
    ("forge", "git", "api_url", "expected"),
    [
        ("github", "git@github.com:a/b.git", None, "https://api.github.com/repos/a/b"),
        ("github", "https://example.org/a/b", None, "https://example.org/api/v3/repos/a/b"),
        ("gitea", "http://example.org:3/g/a/b", None, "http://example.org:3/g/api/v1/repos/a/b"),
        ("gitlab", "https://h.test/a/b/c.git", None, "https://h.test/api/v4/projects/a%2Fb%2Fc"),
        (
            "gitlab",
            "https://h.test/lab/a/b.git",
            "https://h.test/lab/api/v4/",
            "https://h.test/lab/api/v4/projects/a%2Fb",
        ),
    ],
)
def test_the_api_address_follows_from_the_settings(forge, git, api_url, expected):
    assert repository_api(ProjectSettings(git=git, forge=forge, api_url=api_url)) == expected
