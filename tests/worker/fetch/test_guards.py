"""The forge's /closed stands for all that the allow-list leaves out."""

import time
from ipaddress import ip_address
from threading import Event

from support.forge import AUTHORIZATION, SECRET, sha256
from support.service import kernel

from cukiln.core.sources.urls import AllowList, Credentials, Url
from cukiln_worker.fetch.mirror import open_mirror
from cukiln_worker.fetch.network import Network

LFS_HEADERS = "*.h filter=lfs\n"


def test_no_url_submodule_lfs_object_or_redirect_leaves_the_allow_list(
    fetcher, forge, refused_late
):
    closed = forge.repository({"k.cu": ""}, under="closed")
    hidden = {"url": forge.file(b"hidden", under="closed"), "sha256": sha256(b"hidden")}
    at_once = [
        fetcher.refusal(source=closed.source()),
        fetcher.refusal(source={"git": {"url": str(closed.folder)}}),
        fetcher.refusal({"k.cu": ""}, recipe={"downloads": {"a": hidden}}),
    ]
    with_submodule = forge.repository({})
    with_submodule.add_submodule("third", f"../../closed/{closed.name}", closed.head)
    lfs = {".gitattributes": LFS_HEADERS, "a.h": forge.in_lfs(b"closed", under="closed")}
    other_server = {".lfsconfig": f"[lfs]\nurl = {closed.url}/info/lfs\n"}
    redirected = hidden | {"url": forge.redirect(hidden["url"])}
    later = [
        refused_late(source=with_submodule.source()),
        refused_late(source=forge.repository(lfs).source()),
        refused_late(source=forge.repository(lfs | other_server).source()),
        refused_late(source={"git": {"url": forge.redirect(closed.url)}}),
        refused_late({"k.cu": ""}, recipe={"downloads": {"a": redirected}}),
    ]
    assert [error["code"] for error in at_once + later] == ["url-not-allowed"] * 8
    assert not forge.requests_for(f"{forge.url}/closed")


def test_a_credential_goes_only_to_its_prefix_and_is_kept_nowhere(fetcher, forge):
    recipe = """
        git.describe = true
        [generate.look]
        run = ["sh", "-c", "env > seen; cat .git/config /proc/[0-9]*/environ >> seen; true"]
        inputs = ["**"]
        outputs = ["seen"]
        artifacts = ["seen"]
    """
    public = forge.repository({"a.txt": ""})
    lfs = {".gitattributes": LFS_HEADERS, "a.h": forge.in_lfs(b"// private\n", under="private")}
    private = forge.repository({"k.cu": kernel(), "cukiln.toml": recipe} | lfs, under="private")
    private.add_submodule("third", forge.redirect(public.url, under="private"), public.head)
    build = fetcher.build(source=private.source())
    seen = fetcher.read(build, "default/seen")
    assert b"[core]" in seen and b"SOURCE_DATE_EPOCH" in seen
    assert {header for _, header in forge.requests_for(private.url)} == {AUTHORIZATION}
    assert {header for _, header in forge.requests_for(public.url)} == {None}

    refusal = fetcher.refusal(source={"git": {"url": private.url.replace("//", f"//a:{SECRET}@")}})
    assert refusal["code"] == "credentials-in-url"
    kept = [file.read_bytes() for file in fetcher.home.rglob("*") if file.is_file()]
    for content in (*kept, f"{refusal}{build}{fetcher.log(build)}".encode()):
        assert SECRET.encode() not in content and AUTHORIZATION[6:].encode() not in content


def test_git_and_http_connect_to_the_address_that_was_judged(forge, tmp_path, monkeypatch):
    # The name has no address but the resolver's, and here loopback passes for public.
    monkeypatch.setattr(
        "cukiln.core.sources.urls.is_public", lambda text: ip_address(text).is_loopback
    )
    repository = forge.repository({"a": ""})
    url = Url.parse(repository.url.replace("127.0.0.1", "forge.invalid"))
    network = Network(
        AllowList("http://"),
        Credentials(),
        Event(),
        time.monotonic() + 600,
        lambda _: ["127.0.0.1"],
    )
    with open_mirror(url, network, tmp_path) as mirror:
        assert mirror.fetch("main", None) == repository.head
