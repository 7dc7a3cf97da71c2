import pytest
from cli.commandline import Shell

from cukiln.client import Client


@pytest.fixture
def shell(service, tmp_path):
    return Shell(tmp_path, service.env)


@pytest.fixture
def client(service):
    with Client(service.url, service.token) as connected:
        yield connected
