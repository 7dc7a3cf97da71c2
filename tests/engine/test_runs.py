import uuid

import psutil
import pytest
from support.service import eventually, kernel, running_service


def slow(seconds):
    """A build whose generator prints a line and sleeps."""
    script = f"echo started {uuid.uuid4()}; sleep {seconds}; touch made"
    recipe = {"generate": {"g": {"run": ["sh", "-c", script], "outputs": ["made"]}}}
    return {"files": {"k.cu": kernel()}, "recipe": recipe}


def descendants(service, name):
    found = []
    for process in psutil.Process(service.process.pid).children(recursive=True):
        try:
            if process.name() == name and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
        except psutil.NoSuchProcess:
            continue
    return found


def test_the_same_request_again_starts_no_run_unless_asked_to(service):
    files = {"k.cu": kernel()}
    first = service.build(files)
    again = service.submit(files)
    assert (first["compiles"]["reused"], again["compiles"]["reused"]) == (0, 1)
    assert again["status"] == "succeeded"
    forced = service.build(files, no_cache=True)
    assert forced["compiles"]["reused"] == 0
    assert service.hashes(first) == service.hashes(again) == service.hashes(forced)


def test_a_shared_run_is_live_in_both_logs_and_ends_only_when_nobody_wants_it(service):
    request = slow(300)
    first, second = service.submit(**request), service.submit(**request)
    eventually(lambda: "\nstarted" in service.log(first) and "\nstarted" in service.log(second))
    (sleeper,) = descendants(service, "sleep")

    assert service.http.post(f"/builds/{first['id']}/cancel").json()["status"] == "cancelled"
    assert service.get(second, wait=2)["status"] == "running"
    assert descendants(service, "sleep") == [sleeper]
    service.http.post(f"/builds/{second['id']}/cancel")
    eventually(lambda: not descendants(service, "sleep"), 30)
    assert "\nstarted" in service.log(second)


def test_cancel_stops_the_compiler(service):
    endless = "constexpr long spin(long n) { long s = 0; while (n) s += n--; return s; }\n"
    endless += "".join(f'static_assert(spin(90000 + {n}) > 0, "");\n' for n in range(20000))
    build = service.submit({"k.cu": endless + kernel()})
    eventually(lambda: descendants(service, "cicc"))
    service.http.post(f"/builds/{build['id']}/cancel")
    eventually(lambda: not descendants(service, "cicc"), 20)
    assert service.get(build)["status"] == "cancelled"


@pytest.mark.system
def test_the_run_of_a_killed_worker_is_taken_over(tmp_path):
    with running_service(tmp_path, "--no-worker", lease_seconds=3) as service:
        build = service.submit(**slow(3))
        assert build["activity"]["text"] == "Waiting for a worker"
        with service.worker() as doomed:
            eventually(lambda: "\nstarted" in service.log(build))
            doomed.kill()
        with service.worker() as heir:
            assert service.finish(build)["status"] == "succeeded"
            assert service.steps(build)["default/generate:g"]["worker"].endswith(f"-{heir.pid}")
            assert len(list((tmp_path / "work").iterdir())) == 1


def test_an_action_past_its_time_limit_fails_with_the_setting_to_raise(tmp_path):
    with running_service(tmp_path, action_seconds=1) as service:
        (problem,) = service.submit(**slow(60), wait=120)["problems"]
    assert problem["code"] == "timed-out"
    assert "CUKILN_ACTION_SECONDS" in problem["remedy"]
