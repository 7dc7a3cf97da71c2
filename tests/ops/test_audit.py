import re

import httpx
from cli.commandline import Shell
from support.service import eventually, kernel


def trail(service, token):
    entries = list(service.items("/audit", token=token))[::-1]
    return [(entry["method"], entry["path"], entry["status"]) for entry in entries], entries


def test_changes_and_refusals_are_recorded_but_not_reads(service, bearer):
    token, headers = bearer(service)
    body = {"source": {"files": {"k.cu": kernel()}}, "archs": ["80"], "toolchain": "cuda-13.0"}
    build = service.http.post("/builds", json=body, headers=headers).json()["id"]
    eventually(lambda: trail(service, token)[0])
    service.http.get("/builds", headers=headers).raise_for_status()
    service.http.post(f"/builds/{build}/cancel", headers=headers)
    service.http.get("/audit", headers=headers)
    requests, entries = trail(service, token)
    assert requests == [
        ("POST", "/api/v1/builds", 202),
        ("POST", f"/api/v1/builds/{build}/cancel", 200),
        ("GET", "/api/v1/audit", 403),
    ]
    assert [entry["action"] for entry in entries] == ["create_build", "cancel_build", "list_audit"]
    assert (entries[0]["subject"], entries[0]["address"]) == (f"build {build}", "127.0.0.1")


def test_the_dashboards_actions_are_recorded_without_secrets(service, bearer, tmp_path):
    token, headers = bearer(service, "admin")
    secret = headers["Authorization"].split()[1]
    with httpx.Client(base_url=service.url, timeout=120) as browser:
        browser.post("/sign-in", data={"token": secret})
        csrf = re.search(r'name="csrf" value="(\w+)"', browser.get("/tokens").text)[1]
        browser.post("/tokens", data={"csrf": csrf, "name": "by form", "role": "viewer"})
    requests, entries = trail(service, token)
    assert requests == [("POST", "/sign-in", 303), ("POST", "/tokens", 200)]
    assert re.fullmatch(r"viewer token \w+ \(by form\)", entries[1]["subject"])
    assert "ckl_" not in str(entries)
    assert "by form" in Shell(tmp_path, service.env).run("audit", "--token", token).stdout


def test_strangers_cannot_add_entries(service):
    before = service.http.get("/audit", params={"limit": 1}).json()["items"]
    assert httpx.post(f"{service.url}/api/v1/tokens", json={}).status_code == 401
    assert httpx.post(f"{service.url}/sign-in", data={"token": "wrong"}).status_code == 401
    assert service.http.get("/audit", params={"limit": 1}).json()["items"] == before
