import pytest
from cli.commandline import Shell
from support.service import kernel


@pytest.fixture
def shell(service, tmp_path):
    return Shell(tmp_path, service.env | {"CUKILN_HOME": str(tmp_path / "home")})


@pytest.fixture(scope="session")
def built(service):
    """One small build, for the tests that only read."""
    return service.build({"scale.cu": kernel(), "notes/ünï code\\1.txt": "kept\n"})


@pytest.fixture(scope="session")
def bundle(service, built):
    """Its bundle, with the sources."""
    url = f"/builds/{built['id']}/bundle?sources=true"
    return service.http.get(url).raise_for_status().content


@pytest.fixture(scope="session")
def key_file(service, tmp_path_factory):
    path = tmp_path_factory.mktemp("key") / "service.pem"
    path.write_bytes(service.http.get(f"{service.url}/signing-key.pem").raise_for_status().content)
    return path
