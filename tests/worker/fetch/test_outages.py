"""A host that is down is waited for, and is never the commit's fault."""

import socket
import time
from email.utils import formatdate
from threading import Event

import httpx
import pytest
from support.forge import sha256
from support.service import kernel

from cukiln.core.problems import RefusedError
from cukiln.core.sources.urls import AllowList, Credentials, Url
from cukiln.network.retries import HostDownError, require_available, retry_while_down
from cukiln_worker.fetch.git_failures import fetch_failure
from cukiln_worker.fetch.mirror import open_mirror
from cukiln_worker.fetch.network import Network, system_resolver

LFS = {".gitattributes": "*.h filter=lfs\n"}


def only_error(build):
    assert (build["status"], build["refused"]) == ("error", False), build
    (error,) = build["problems"]
    assert "Build again when the server is back" in error["remedy"]
    return error["message"]


def test_a_repository_and_its_submodule_are_waited_for(fetcher, forge):
    inner, outer = forge.repository({"a.txt": ""}), forge.repository({"k.cu": kernel()})
    outer.add_submodule("third", inner.url, inner.head)
    forge.fail(f"{outer.url}/info/refs", (429, {"Retry-After": 1}))
    forge.fail(f"{inner.url}/git-upload-pack", 503)
    log = fetcher.log(fetcher.build(source=outer.source()))
    assert "HTTP 429, and asked to wait 1 s. Trying again in 1." in log
    assert log.count("Trying again") == 2


def test_lfs_and_downloads_are_waited_for(fetcher, forge):
    content = kernel().encode()
    repository = forge.repository({"k.cu": '#include "a.h"\n', "a.h": forge.in_lfs(content)} | LFS)
    forge.fail(f"{repository.url}/info/lfs/objects/batch", 502)
    forge.fail(forge.lfs_links[sha256(content)], "half")
    download = {"url": forge.file(content * 2), "sha256": sha256(content * 2)}
    forge.fail(download["url"], "reset")
    build = fetcher.build(source=repository.source(), recipe={"downloads": {"a": download}})
    assert fetcher.log(build).count("Trying again") == 3
    assert "hidden" not in fetcher.log(build)


def test_a_host_that_stays_down_is_an_error_and_not_a_failure(fetcher, forge):
    down, limited = forge.repository({"k.cu": ""}), forge.repository({"k.cu": ""})
    forge.fail(f"{down.url}/info/refs", *[503] * 99)
    forge.fail(f"{limited.url}/info/refs", (403, {"Retry-After": 3600}))
    builds = [fetcher.submit(source=each.source()) for each in (down, limited)]
    first, second = (only_error(fetcher.finish(build)) for build in builds)
    assert "HTTP 503. It was tried 4 times." in first
    assert "asked to wait 3,600 s" in second
    assert len(forge.requests_for(limited.url)) == 1


@pytest.mark.parametrize("fault", [429, 500, "reset", "half"])
@pytest.mark.parametrize(
    ("path", "earlier"), [("info/refs", 1), ("git-upload-pack", 0), ("git-upload-pack", 2)]
)
def test_each_of_gits_own_requests_may_fail_for_a_while(forge, tmp_path, fault, path, earlier):
    repository = forge.repository({"a": kernel()})
    forge.fail(f"{repository.url}/{path}", *[None] * earlier, fault, fault)
    network = Network(AllowList(forge.url), Credentials(), Event(), time.monotonic() + 600)
    pauses = []

    def attempt():
        with open_mirror(Url.parse(repository.url), network, tmp_path) as mirror:
            return mirror.fetch("main", None)

    assert retry_while_down(attempt, 60, lambda _, pause: pauses.append(pause)) == repository.head
    assert pauses


def test_a_server_that_answers_500_to_a_shallow_fetch_is_asked_for_everything(forge, tmp_path):
    repository = forge.repository({"a": kernel()})
    forge.fail(f"{repository.url}/git-upload-pack", None, 500)
    network = Network(AllowList(forge.url), Credentials(), Event(), time.monotonic() + 600)
    with open_mirror(Url.parse(repository.url), network, tmp_path) as mirror:
        assert mirror.fetch(None, repository.head) == repository.head
        assert not (mirror.git.folder / "shallow").exists()


@pytest.mark.parametrize("fault", [None, 500])
def test_a_history_is_whole_even_if_the_server_answers_500_for_its_commit(forge, tmp_path, fault):
    repository = forge.repository({"a": kernel()})
    commit = repository.commit({"b": ""})
    network = Network(AllowList(forge.url), Credentials(), Event(), time.monotonic() + 600)
    # Two requests fetch the branches and one lists them. The next would ask for the commit.
    forge.fail(f"{repository.url}/git-upload-pack", None, None, None, fault)
    with open_mirror(Url.parse(repository.url), network, tmp_path) as mirror:
        mirror.fetch_history(commit)
        assert mirror.git.commit_at(f"{commit}^") == repository.head


@pytest.mark.parametrize(
    ("said", "kind"),
    [
        ("ssh: connect to host h port 22: Connection timed out", HostDownError),
        ("kex_exchange_identification: Connection closed by remote host", HostDownError),
        ("git@h: Permission denied (publickey). fatal: Could not read from remote", RefusedError),
        ("upload-pack: not our ref 1 fatal: the remote end hung up unexpectedly", RefusedError),
        ("RPC failed; HTTP 401 curl 22 The requested URL returned error: 401", RefusedError),
    ],
)
def test_gits_words_tell_an_outage_from_a_refusal(said, kind):
    assert type(fetch_failure(Url.parse("git@h:a"), said)) is kind


def test_a_silent_name_server_is_an_outage_and_an_unknown_name_is_not(monkeypatch):
    def look_up(host, *_, **__):
        raise socket.gaierror(socket.EAI_AGAIN if host == "silent" else socket.EAI_NONAME, "")

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    assert system_resolver("unknown") == []
    with pytest.raises(HostDownError):
        system_resolver("silent")


def test_retry_after_may_be_a_date_or_nonsense():
    for header, least, most in ((formatdate(time.time() + 900), 800, 900), ("soon", 0, 0)):
        with pytest.raises(HostDownError) as caught:
            require_available(httpx.Response(503, headers={"Retry-After": header}), "")
        assert least <= caught.value.retry_after <= most
