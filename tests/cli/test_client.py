import socket

import pytest
from support.service import TOOLCHAIN, kernel

from cukiln.client import Build, Client, NotFoundError, Step, UnauthorizedError, Worker, upload


def test_events_end_with_the_final_build(client):
    started = client.submit(source={"files": {"k.cu": kernel()}}, archs=[80], toolchain=TOOLCHAIN)
    events = list(client.events(started.id))
    assert isinstance(events[-1], Build) and events[-1].status == "succeeded"
    assert any(isinstance(event, Step) for event in events)


def test_a_newer_services_fields_are_kept_but_break_nothing():
    raw = {
        "name": "w",
        "executor": "x",
        "jobs": 1,
        "memory_bytes": 1,
        "seen_at": "2030-01-01T00:00:00Z",
    }
    worker = Worker.parse(raw | {"gpus": 8})
    assert (worker.seen_at.year, worker.raw["gpus"]) == (2030, 8)


def test_a_refusal_is_raised_as_its_kind_even_in_the_middle_of_an_upload(service, client, tmp_path):
    with pytest.raises(NotFoundError):
        client.build("nothing")
    (tmp_path / "big.tar").write_bytes(bytes(32 << 20))
    with Client(service.url, "wrong") as stranger, pytest.raises(UnauthorizedError):
        upload(stranger, tmp_path / "big.tar")


def test_a_token_works_until_it_is_revoked(shell):
    token = shell.json("token", "create", "ci", "--role", "viewer", "--expires-in-days", "2")
    as_viewer = {"CUKILN_TOKEN": token["secret"]}
    assert TOOLCHAIN in shell.run("toolchain", "list", env=as_viewer).stdout
    listed = shell.run("token", "list").stdout
    assert token["id"] in listed and token["secret"] not in listed
    shell.run("token", "revoke", token["id"])
    assert "revoked" in shell.run("recipe", "list", env=as_viewer, status=2).stderr


def test_a_service_that_is_down_exits_3_and_doctor_says_so(shell):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        env = {"CUKILN_URL": f"http://127.0.0.1:{unheard.getsockname()[1]}"}
        assert shell.json("list", env=env, status=3)["code"] == "unreachable"
        assert "CUKILN_URL" in shell.run("doctor", env=env, status=1).stdout
