"""A project says what keeps it from hearing or telling its forge, until that is mended."""

import pytest
from ci import payloads
from ci.forge_api import TOKEN
from cli.commandline import Shell
from support.service import eventually

pytestmark = pytest.mark.system


def test_a_wrong_secret_shows_until_a_delivery_is_proved(project, tmp_path):
    made = project()
    made.post(*payloads.delivery("github", ("ping", {}), "another secret"))
    assert list(made.troubles()) == ["bad-proof"]
    for command in (("list",), ("show", made.name)):
        said = Shell(tmp_path, made.service.env).run("project", *command).stdout
        assert "Give the webhook the project's secret" in said
    made.send(("ping", {}))
    assert made.troubles() == {}


def test_a_refused_token_shows_until_it_is_replaced(project):
    made = project(forge_token="revoked-token")
    made.told(made.pull())
    assert list(made.troubles()) == ["token-refused"]
    made.change(branches=["main"])
    assert made.troubles()
    assert made.change(forge_token=TOKEN)["troubles"] == []


@pytest.mark.parametrize(
    ("forge", "token", "needed"),
    [
        ("github", {"scopes": {"statuses"}}, "pull requests"),
        ("github", {"scopes": {"pull_requests"}, "is_classic": True}, "commit statuses"),
        ("gitlab", {"scopes": {"read_api"}}, "`api`"),
    ],
)
def test_a_missing_scope_is_named_and_not_hidden_by_what_works(project, forge, token, needed):
    made = project(forge)
    vars(made.api).update(token)
    assert {each["attempts"] for each in made.told(made.pull())} == {1}
    made.told(made.push())
    assert needed in made.troubles()["token-not-enough"]["remedy"]


def test_a_rate_limit_shows_and_a_new_token_ends_it(project):
    made = project()
    made.api.faults.append((429, {"Retry-After": 3000}, "Slow down"))
    delivery = made.push()
    assert list(eventually(made.troubles)) == ["rate-limited"]
    made.change(forge_token=TOKEN)
    assert {each["state"] for each in made.told(delivery)} == {"sent"}
    assert made.troubles() == {}
