from concurrent.futures import ThreadPoolExecutor

import pytest
from cli.commandline import BUILD, SLOW_RECIPE, Shell
from support.service import TOOLCHAIN, kernel, running_service

from cukiln.app.access.quotas import Rates
from cukiln.core.problems import TooManyError


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    """With no worker, so that what is queued stays queued."""
    limits = {"requests_per_minute": 30, "queued_builds": 2, "queued_steps": 5}
    with running_service(tmp_path_factory.mktemp("home"), "--no-worker", **limits) as started:
        yield started


def post(service, headers, sources=1):
    files = {f"k{number}.cu": f"// {number}" for number in range(sources)}
    body = {"source": {"files": files}, "archs": ["80"], "toolchain": TOOLCHAIN}
    return service.http.post("/builds", json=body, headers=headers)


def shell_of(service, headers, folder):
    return Shell(folder, service.env | {"CUKILN_TOKEN": headers["Authorization"].split()[1]})


def test_a_token_gets_a_minutes_requests_at_once():
    rates = Rates(3)
    for _ in range(3):
        rates.admit("one")
    with pytest.raises(TooManyError) as refusal:
        rates.admit("one")
    assert 1 <= refusal.value.retry_after <= 20
    rates.admit("another")


@pytest.mark.parametrize("path", ["/api/v1/builds", "/fleet"])
def test_a_hasty_token_is_told_when_to_return(strict, bearer, path):
    _, headers = bearer(strict)
    answers = [strict.http.get(strict.url + path, headers=headers) for _ in range(50)]
    assert {answer.status_code for answer in answers[:30]} == {200}
    refusal = next(answer for answer in answers if answer.status_code == 429)
    assert refusal.headers["Retry-After"] in ("1", "2")
    assert "CUKILN_REQUESTS_PER_MINUTE" in refusal.text
    assert strict.http.get("/builds").status_code == 200


def test_a_queue_holds_its_limit_exactly_and_still_answers_a_repeat(strict, bearer):
    _, headers = bearer(strict)
    keyed = [headers | {"Idempotency-Key": str(number)} for number in range(6)]
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda each: post(strict, each), keyed))
    statuses = [answer.status_code for answer in answers]
    assert sorted(statuses) == [202] * 2 + [429] * 4
    assert answers[statuses.index(429)].headers["Retry-After"] == "5"
    assert post(strict, keyed[statuses.index(202)]).status_code == 202
    assert post(strict, bearer(strict)[1]).status_code == 202


@pytest.mark.system
def test_running_a_builds_tests_again_counts_as_queued_work(tmp_path):
    tested = '[kernels.k]\nsources = "*.cu"\n[tests.t]\nrun = ["true"]'
    with running_service(tmp_path, queued_builds=1) as service:
        build = service.build({"k.cu": kernel(), "cukiln.toml": tested})
        slow = service.submit({"cukiln.toml": SLOW_RECIPE.format(marker=tmp_path)})
        assert service.http.post(f"/builds/{build['id']}/tests").status_code == 429
        service.http.post(f"/builds/{slow['id']}/cancel").raise_for_status()
        assert service.http.post(f"/builds/{build['id']}/tests").status_code == 202


@pytest.mark.system
def test_the_cli_waits_until_the_queue_has_room(strict, bearer, tmp_path):
    _, headers = bearer(strict)
    large = post(strict, headers, sources=5).json()
    shell = shell_of(strict, headers, tmp_path)
    shell.write({"k.cu": kernel()})
    with shell.start(*BUILD, "--detach") as command:
        assert any("5 unfinished steps. Waiting" in line for line in command.stderr)
        strict.http.post(f"/builds/{large['id']}/cancel").raise_for_status()
        assert command.wait(60) == 0
