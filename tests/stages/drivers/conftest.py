from pathlib import Path

import pytest
from cli.commandline import Shell
from support.service import RunningService


@pytest.fixture
def shell(service: RunningService, tmp_path: Path) -> Shell:
    return Shell(tmp_path, service.env | {"CUKILN_HOME": str(tmp_path / "home")})
