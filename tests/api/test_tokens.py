import re

import httpx


def bearer(service, role):
    token = service.http.post("/tokens", json={"name": role, "role": role}).json()
    return token, {"Authorization": f"Bearer {token['secret']}"}


def test_only_health_and_the_description_are_open(service):
    paths = httpx.get(f"{service.url}/openapi.json").json()["paths"]
    open_routes = {
        path
        for path, methods in paths.items()
        for method in methods
        if httpx.request(method, service.url + re.sub(r"\{.*?\}", "abc", path)).status_code != 401
    }
    assert len(paths) > 10
    assert open_routes == {"/healthz"}


def test_each_role_may_do_only_its_part(service):
    def statuses(role):
        _, headers = bearer(service, role)
        calls = [("GET", "/builds"), ("POST", "/builds"), ("GET", "/tokens")]
        return [service.http.request(*call, headers=headers).status_code for call in calls]

    assert statuses("viewer") == [200, 403, 403]
    assert statuses("builder") == [200, 422, 403]
    assert statuses("admin") == [200, 422, 200]


def test_a_token_is_stored_hashed_and_can_be_revoked(service):
    token, headers = bearer(service, "viewer")
    stored = b"".join(file.read_bytes() for file in service.home.glob("cukiln.db*"))
    assert token["id"].encode() in stored
    assert token["secret"].encode() not in stored
    service.http.delete(f"/tokens/{token['id']}").raise_for_status()
    assert "revoked" in service.http.get("/builds", headers=headers).json()["detail"]
