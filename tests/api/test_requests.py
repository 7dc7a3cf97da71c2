import http.client
import json
import uuid

import pytest
from support.service import kernel

FILES = {"k.cu": kernel()}


@pytest.mark.parametrize(
    ("request_fields", "code", "said"),
    [
        ({"archs": ["81"]}, "unknown-arch", "81"),
        ({"archs": ["native"]}, "native-arch", "nvidia-smi"),
        ({"archs": []}, "no-arch", "--arch"),
        ({"archs": ["70"]}, "arch-not-in-toolchain", "cuda-12.9"),
        ({"toolchain": "cuda-99"}, "unknown-toolchain", "cuda-13.0"),
        ({"recipe": "atention"}, "unknown-recipe", "attention"),
        ({"recipe": {"kernel": {}}}, "unknown-key", "kernels"),
        ({"recipe": "attention", "flags": ["STOREP"]}, "unknown-flag", "STORE_P"),
        ({"arch": "80"}, "unknown-key", "archs"),
        ({"only": ["x.cu"]}, "no-match", "k.cu"),
        ({"only": ["[z-a]"]}, "bad-glob", "[z-a]"),
        ({"baseline": "nothing"}, "unknown-baseline", "nothing"),
        ({"flags": ["A=1,B=2"]}, "bad-flag", "repeat --flag"),
        ({"flags": 3}, "bad-request", "flags"),
        ({"files": {"../k.cu": ""}}, "unsafe-path", "../k.cu"),
        ({"files": {"$(id).cu": ""}}, "bad-path", "Rename"),
        ({"files": {"notes.txt": ""}}, "nothing-to-build", ".cu"),
        ({"files": None, "source": {"digest": "0" * 64}}, "unknown-source", "Upload"),
    ],
)
def test_a_bad_request_is_refused_with_cause_and_remedy(service, request_fields, code, said):
    before = len(list(service.items("/builds")))
    problem = service.refusal(**{"files": FILES} | request_fields)
    assert problem["code"] == code
    assert said in problem["detail"]
    assert problem["remedy"]
    assert len(list(service.items("/builds"))) == before


def test_a_dry_run_answers_with_the_resolved_request(service):
    answer = service.post(
        FILES, archs=[9, "8.0"], toolchain=None, flags=["A=on,off"], dry_run=True
    ).json()
    assert answer["archs"] == ["sm_80", "sm_90"]
    assert answer["toolchain"]["name"] == "cuda-12.9"
    assert answer["variants"] == {"a": {"A": True}, "default": {"A": False}}
    assert answer["compiles"]["total"] == 4


def test_an_idempotency_key_gives_one_build_for_one_body(service):
    key = {"Idempotency-Key": str(uuid.uuid4())}
    body = {"source": {"files": FILES}, "archs": ["80"], "toolchain": "cuda-13.0"}
    first, second = (service.http.post("/builds", json=body, headers=key) for _ in range(2))
    assert (
        first.headers["Location"]
        == second.headers["Location"]
        == f"/api/v1/builds/{first.json()['id']}"
    )
    other = service.http.post("/builds", json=body | {"archs": ["86"]}, headers=key)
    assert other.status_code == 409
    assert other.headers["Content-Type"] == "application/problem+json"


def test_an_oversized_upload_is_refused_before_it_is_sent(service):
    connection = http.client.HTTPConnection(service.url.removeprefix("http://"))
    connection.request("POST", "/api/v1/sources", headers={"Content-Length": str(3 << 30)})
    response = connection.getresponse()
    assert response.status == 413
    assert "2,048 MiB" in json.load(response)["detail"]
    connection.close()
