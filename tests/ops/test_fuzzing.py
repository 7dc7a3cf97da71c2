"""Schemathesis against a real service, which must be able to reach no host on its say-so.

No worker runs meanwhile, so nothing is cloned, downloaded or solved. Every setting and key that
names a host names a listener of this test, which must hear nothing.
"""

import socket

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from support.service import kernel, running_service

pytestmark = pytest.mark.system
EXAMPLES = 8


@pytest.fixture(scope="module")
def sink():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.fixture(scope="module")
def target(tmp_path_factory, sink, backends):
    home = tmp_path_factory.mktemp("home")
    confined = {"git_allow": f"{sink}/", "conda_mirror": sink, **backends}
    with running_service(home, "--no-worker", **confined) as service:
        with service.worker(conda_mirror=""):
            build = service.build({"k.cu": kernel()})
        project = {"name": "fuzzed", "git": f"{sink}/team/repo", "forge": "gitea", "secret": "s"}
        service.http.post("/projects", json=project).raise_for_status()
        real = {"name": "fuzzed", "project": "fuzzed", "number": 0, "language": "ptx"}
        real |= dict.fromkeys(("id", "before", "after"), build["id"])
        yield service, real | {"path": min(service.hashes(build))}


def test_no_request_gets_a_server_error(target, sink):
    service, real = target
    schema = schemathesis.openapi.from_url(f"{service.url}/openapi.json", timeout=300)
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) > 50
    faults, statuses = [], set()

    def fuzz(operation):
        @settings(
            max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
        )
        @given(st.one_of(*map(operation.as_strategy, GenerationMode)), st.booleans())
        def send(case, aims_at_real_things):
            for part in (case.path_parameters, case.query):
                if aims_at_real_things and isinstance(part, dict):
                    part.update({name: real[name] for name in part.keys() & real.keys()})
            if isinstance(case.query, dict):
                case.query.pop("wait", None)
            if isinstance(case.body, dict) and "api_url" in case.body:
                case.body["api_url"] = sink
            answer = case.call(
                headers={"Authorization": f"Bearer {service.token}"},
                allow_redirects=False,
                timeout=300,
            )
            statuses.add(answer.status_code)
            if answer.status_code >= 500:
                faults.append((answer.status_code, case.as_curl_command()))

        send()

    # What removes things goes last.
    for operation in sorted(operations, key=lambda o: o.method == "delete" or "/gc" in o.path):
        fuzz(operation)
    assert faults == []
    assert {200, 201, 404, 422} <= statuses
