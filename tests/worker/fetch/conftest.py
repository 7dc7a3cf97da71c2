import pytest
from support.forge import SECRET, running_forge
from support.service import running_service


@pytest.fixture(scope="session")
def forge(tmp_path_factory):
    with running_forge(tmp_path_factory.mktemp("forge")) as started:
        yield started


@pytest.fixture(scope="session")
def fetcher(forge, tmp_path_factory):
    """A service that may fetch the forge's /public and /private, and one local folder."""
    with running_service(
        tmp_path_factory.mktemp("home"),
        git_allow=f"{forge.url}/public, {forge.url}/private, file://{forge.root}/local",
        git_credentials=f"{forge.url}/private=builder:{SECRET}",
        fetch_retry_seconds=3,
    ) as started:
        yield started


@pytest.fixture
def refused_late(fetcher):
    """The one error of a build that was accepted, and then refused."""

    def build(files=None, **request):
        ended = fetcher.submit(files, wait=800, **request)
        assert (ended["status"], ended["refused"]) == ("failed", True), ended
        (error,) = (each for each in ended["problems"] if each["severity"] == "error")
        return error

    return build
