"""A host that is down or busy is tried again, and is never the request's fault."""

import time

import pytest
from support.forge import sha256
from support.service import eventually, kernel


@pytest.mark.parametrize(
    ("ending", "status"),
    [("/info/refs", 503), ("/git-upload-pack", 502), ("/objects/batch", 429), ("/file", None)],
)
def test_each_part_of_a_fetch_outlasts_a_brief_outage(forge, fetcher, ending, status):
    content = kernel().encode()
    repository = forge.repository({".gitattributes": "*.cu filter=lfs\n"})
    repository.commit({"k.cu": forge.in_lfs(content)})
    is_link = ending == "/file"
    url = forge.lfs_links[sha256(content)].partition("?")[0] if is_link else repository.url
    forge.fail(url, ending, status, times=1)
    build = fetcher.build(source=repository.source())
    assert "Trying again in" in fetcher.log(build)


def test_a_host_is_left_alone_for_as_long_as_it_asks(forge, fetcher):
    repository, started = forge.repository({"k.cu": kernel()}), time.monotonic()
    forge.fail(repository.url, "/info/refs", 429, times=1, headers={"Retry-After": 2})
    build = fetcher.submit(source=repository.source())
    eventually(lambda: len(forge.requests_for(repository.url)) > 1)
    assert time.monotonic() - started >= 2
    assert fetcher.finish(build)["status"] == "succeeded"


@pytest.mark.parametrize(("headers", "tries"), [({}, "2 times"), ({"Retry-After": 900}, "1 time")])
def test_a_host_that_stays_down_is_an_error_and_no_failure(forge, fetcher, headers, tries):
    repository = forge.repository({"k.cu": kernel()})
    forge.fail(repository.url, "/info/refs", 503, times=100, headers=headers)
    build = fetcher.submit(source=repository.source(), wait=800)
    assert (build["status"], build["refused"]) == ("error", False)
    (problem,) = build["problems"]
    assert problem["code"] == "host-down"
    assert "HTTP 503" in problem["message"] and tries in problem["message"]
