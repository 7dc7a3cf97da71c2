from contextlib import ExitStack

import pytest
from ci.forge_api import running_api
from ci.hooked import KERNEL, RECIPE, Hooked
from support.forge import running_forge
from support.service import running_service


@pytest.fixture(scope="session")
def git_host(tmp_path_factory):
    with running_forge(tmp_path_factory.mktemp("git")) as started:
        yield started


@pytest.fixture(scope="session")
def hooks(tmp_path_factory, new_database):
    """A service that may clone from loopback only."""
    home = tmp_path_factory.mktemp("home")
    settings = {"git_allow": "http://127.0.0.1", "gc_grace_seconds": 0}
    settings |= {"fetch_retry_seconds": 0} | new_database()
    with running_service(home, **settings) as started:
        yield started


@pytest.fixture
def project(hooks, git_host):
    """Makes projects, and removes them before their forge's port is given up."""
    with ExitStack() as stack:

        def make(forge="github", files=None, **settings):
            repository = git_host.repository(
                {"k.cu": KERNEL, "cukiln.toml": RECIPE} | (files or {})
            )
            made = Hooked(hooks, repository, stack.enter_context(running_api(forge)), **settings)
            stack.callback(made.remove)
            return made

        yield make
