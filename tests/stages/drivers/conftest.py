from pathlib import Path

import pytest
from cli.commandline import Shell
from support.service import RunningService, running_service


@pytest.fixture
def shell(service: RunningService, tmp_path: Path) -> Shell:
    return Shell(tmp_path, service.env | {"CUKILN_HOME": str(tmp_path / "home")})


@pytest.fixture(scope="module", params=["bubblewrap", "docker"])
def each_executor(request, tmp_path_factory):
    docker = (
        {"DOCKER_HOST": request.getfixturevalue("docker_host")} if request.param == "docker" else {}
    )
    with running_service(
        tmp_path_factory.mktemp("home"), env=docker, executor=request.param
    ) as own:
        yield own
