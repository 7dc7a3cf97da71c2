import httpx
from support.service import eventually


def bearer(service, role):
    token = service.http.post("/tokens", json={"name": role, "role": role}).json()
    return token, {"Authorization": f"Bearer {token['secret']}"}


def test_a_token_is_stored_hashed_and_can_be_revoked(service):
    token, headers = bearer(service, "viewer")
    stored = b"".join(file.read_bytes() for file in service.home.glob("cukiln.db*"))
    assert token["id"].encode() in stored
    assert token["secret"].encode() not in stored
    service.http.delete(f"/tokens/{token['id']}").raise_for_status()
    assert "revoked" in service.http.get("/builds", headers=headers).json()["detail"]


def test_a_token_and_its_sessions_end_when_it_expires(service):
    httpx.get(f"{service.url}/sign-in", timeout=120)  # The dashboard loads on its first request.
    asked = {"name": "brief", "role": "viewer", "expires_in_days": 3 / 86400}
    secret = service.http.post("/tokens", json=asked).json()["secret"]
    headers = {"Authorization": f"Bearer {secret}"}
    with httpx.Client(base_url=service.url, timeout=120) as browser:
        assert browser.post("/sign-in", data={"token": secret}).status_code == 303
        eventually(lambda: service.http.get("/builds", headers=headers).status_code == 401)
        assert "expired" in service.http.get("/builds", headers=headers).json()["detail"]
        assert browser.get("/fleet").status_code == 401
