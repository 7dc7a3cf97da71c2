import pytest
from cli.commandline import Shell
from support.forge import running_forge
from support.service import running_service
from wheels.projects import serving, write_torch


@pytest.fixture(scope="package")
def torch_index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("torch-index")
    write_torch(folder, "2.8.0+cu130", "3.11")
    for python in ("3.11", "3.12"):
        write_torch(folder, "2.9.0+cu130", python)
    write_torch(folder, "2.10.0+cu130", "3.12", header=" // Longer, with the same lines.")
    write_torch(folder, "2.9.0+cu118", "3.12")
    write_torch(folder, "2.13.0+cu129", "3.12")
    write_torch(folder, "2.14.0+cu129", "3.12", header=" template <class> concept Any = true;")
    with serving(folder) as url:
        yield url + "/{cuda}"


@pytest.fixture(scope="package")
def farm(tmp_path_factory, torch_index):
    """A service that knows the stand-in for torch, and collects at once what it may."""
    settings = {"torch_index": torch_index, "git_allow": "http://127.0.0.1", "gc_grace_seconds": 0}
    with running_service(tmp_path_factory.mktemp("home"), **settings) as started:
        yield started


@pytest.fixture(scope="package")
def git_host(tmp_path_factory):
    with running_forge(tmp_path_factory.mktemp("git")) as started:
        yield started


@pytest.fixture
def shell(farm, tmp_path):
    return Shell(tmp_path, farm.env)
