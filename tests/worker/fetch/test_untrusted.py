import pytest
from support.forge import sha256
from support.service import TOOLCHAIN, kernel

from cukiln.app.builds import views
from cukiln.app.service import Service
from cukiln.app.submission import submit
from cukiln.core.request import BuildRequest, Request
from cukiln.settings import Settings


@pytest.fixture
def inside(fetcher, monkeypatch):
    """The running service, as its own code sees it."""
    for name, value in fetcher.settings.items():
        monkeypatch.setenv(name, value)
    return Service.open(Settings())


@pytest.fixture
def untrusted(fetcher, inside):
    def build(source, toolchain=TOOLCHAIN):
        asked = BuildRequest(source=source, archs=["80"], toolchain=toolchain)
        request = submit.resolved(inside, asked, untrusted=True)
        return fetcher.finish({"id": submit.submit_resolved(inside, request, None)})

    return build


def test_an_untrusted_build_reads_the_cache_and_never_writes_it(fetcher, forge, untrusted):
    repository = forge.repository({"k.cu": kernel()})
    repository.git("checkout", "--detach")
    proposed = repository.commit({"k.cu": kernel()})
    repository.git("update-ref", "refs/pull/1/head", repository.commit({"k.cu": "moved on"}))
    repository.git("checkout", "main")
    source = repository.source("refs/pull/1/head", commit=proposed)
    builds = [untrusted(source), fetcher.build(source=source), untrusted(source)]
    assert [(b["status"], b["source"]["commit"]) for b in builds] == [("succeeded", proposed)] * 3
    assert [build["compiles"]["reused"] for build in builds] == [0, 0, 1]


def test_an_untrusted_commit_chooses_no_download_image_or_private_submodule(forge, untrusted):
    url = forge.file(b"a")
    for recipe in (
        f'downloads.a = {{ url = "{url}", sha256 = "{sha256(b"a")}" }}',
        'toolchain = "image:registry.invalid/cuda:1"',
    ):
        build = untrusted(forge.repository({"cukiln.toml": recipe}).source(), toolchain=None)
        assert build["refused"] and build["problems"][0]["code"] == "untrusted-recipe"
    assert not forge.requests_for(url)
    private, fork = forge.repository({"a": ""}, "private"), forge.repository({}, "private")
    fork.add_submodule("third", private.url, private.head)
    (problem,) = untrusted(fork.source())["problems"]
    assert "Submodule third" in problem["message"] and "HTTP 401" in problem["message"]


def test_the_stored_request_rebuilds_with_no_fetch(fetcher, forge, inside):
    repository = forge.repository({"k.cu": kernel()})
    first = fetcher.build(source=repository.source("main"))
    repository.commit({"k.cu": "moved on"})
    request = Request.model_validate_json(views.find_build(inside, first["id"]).request)
    again = fetcher.finish({"id": submit.submit_resolved(inside, request, None)})
    assert again["source"] == first["source"] and "source" not in fetcher.steps(again)
    assert fetcher.hashes(again) == fetcher.hashes(first) != {}


def test_an_untrusted_commit_reads_no_repository_on_the_workers_disk(forge, untrusted):
    local, fork = forge.repository({"k.cu": ""}, "local"), forge.repository({})
    fork.add_submodule("third", f"file://{local.folder}", local.head)
    (problem,) = untrusted(fork.source())["problems"]
    assert "An untrusted build may not read" in problem["message"]
