import pytest


@pytest.fixture(scope="session")
def bearer():
    """Makes a token on a service, and gives its id and its header."""

    def make(service, role="builder", **more):
        asked = {"name": f"a {role}", "role": role} | more
        token = service.http.post("/tokens", json=asked).raise_for_status().json()
        return token["id"], {"Authorization": f"Bearer {token['secret']}"}

    return make
