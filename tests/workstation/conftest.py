import pytest
from cli.commandline import Shell


@pytest.fixture
def user(service, tmp_path):
    """Reaches the service over HTTP alone, and has a home of its own."""
    (tmp_path / "project").mkdir()
    return Shell(tmp_path / "project", service.env | {"CUKILN_HOME": str(tmp_path / "home")})
