"""Soname links stay links in an output folder and in a bundle, and are files to all else."""

import io
import json
import subprocess
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

import pytest
from cli.commandline import Shell
from support.service import RunningService

from cukiln.client import Client, ConflictError, download
from cukiln.core.digest import digest_of
from cukiln.proof.checking import check_bundle
from cukiln.proof.keys import parse_public_keys
from cukiln.proof.layout import RejectedError

Build = dict[str, Any]
LIBRARY = "mkdir lib; cd lib; echo library > libk.so.1.2; "
CHAIN = "ln -s libk.so.1.2 libk.so.1; ln -s libk.so.1 libk.so; "
SONAMES = {"default/lib/libk.so": "libk.so.1", "default/lib/libk.so.1": "libk.so.1.2"}


def run(service: RunningService, script: str, *artifacts: str) -> Build:
    recipe = {"command": {"run": ["sh", "-ec", script], "artifacts": artifacts or ["lib"]}}
    return service.build({"unused": ""}, recipe=recipe, archs=[])


def links_in(folder: Path) -> dict[str, str]:
    found = (path for path in folder.rglob("*") if path.is_symlink())
    return {str(path.relative_to(folder)): str(path.readlink()) for path in found}


@pytest.fixture(scope="module")
def linked(service: RunningService) -> Build:
    return run(service, LIBRARY + CHAIN)


def test_a_link_is_listed_and_served_as_its_file(service: RunningService, linked: Build) -> None:
    listed = list(service.items(f"/builds/{linked['id']}/artifacts"))
    assert {each["path"]: each["link"] for each in listed if each["link"]} == SONAMES
    assert {(each["sha256"], each["size"]) for each in listed} == {(digest_of(b"library\n"), 8)}
    assert service.read(linked, "default/lib/libk.so") == b"library\n"


def test_a_reused_driver_keeps_its_links(
    service: RunningService, linked: Build, shell: Shell
) -> None:
    again = run(service, LIBRARY + CHAIN)
    assert service.steps(again)["default/command"]["reuse"]
    shell.run("get", again["id"])
    assert links_in(shell.folder / "cukiln-out") == SONAMES


def test_a_link_to_what_is_not_published_is_a_copy(service: RunningService, shell: Shell) -> None:
    shell.run("get", run(service, LIBRARY + CHAIN, "lib/*.so", "lib/*.so.1")["id"])
    assert links_in(shell.folder / "cukiln-out") == {"default/lib/libk.so": "libk.so.1"}
    assert (shell.folder / "cukiln-out/default/lib/libk.so").read_text() == "library\n"


def test_a_target_is_respelled_to_work_anywhere(service: RunningService, shell: Shell) -> None:
    script = LIBRARY + "ln -s /src/lib/libk.so.1.2 ../absolute; ln -s lib ../lib64; "
    script += "ln -s ../lib64/./libk.so.1.2 roundabout; ln -s /etc/passwd outside"
    shell.run("get", run(service, script, "lib", "absolute")["id"])
    assert links_in(shell.folder / "cukiln-out/default") == {
        "absolute": "lib/libk.so.1.2",
        "lib/roundabout": "libk.so.1.2",
    }


def test_a_folder_follows_as_copies_become_links_and_go(
    service: RunningService, linked: Build, shell: Shell
) -> None:
    copies = run(service, LIBRARY + "cp libk.so.1.2 libk.so.1; cp libk.so.1 libk.so")
    newer = run(service, LIBRARY + "mv libk.so.1.2 libk.so.2; ln -s libk.so.2 libk.so")
    out = shell.folder / "cukiln-out"
    for build, links in [
        (copies, {}),
        (linked, SONAMES),
        (linked, SONAMES),
        (copies, {}),
        (linked, SONAMES),
        (newer, {"default/lib/libk.so": "libk.so.2"}),
        (run(service, "echo library > other", "other"), {}),
    ]:
        assert shell.run("get", build["id"]).stderr.count("edited") == 0
        assert links_in(out) == links
        files = {str(path.relative_to(out)): path for path in out.glob("default/**/*")}
        contents = {name: path.read_text() for name, path in files.items() if not path.is_dir()}
        assert contents == dict.fromkeys(service.hashes(build), "library\n")


def test_a_link_of_the_users_is_left_alone(
    service: RunningService, linked: Build, tmp_path: Path
) -> None:
    (tmp_path / "default/lib").mkdir(parents=True)
    (tmp_path / "default/lib/libk.so").symlink_to("mine")
    with Client(service.url, service.token) as client, pytest.raises(ConflictError):
        download(client, linked["id"], tmp_path, force=True)
    assert links_in(tmp_path) == {"default/lib/libk.so": "mine"}


@pytest.mark.parametrize("link", ["../../outside", "/outside", "mine/../file", "link", "absent"])
def test_a_listed_link_that_does_not_lead_to_an_artifact_is_a_copy(
    link: str, tmp_path: Path
) -> None:
    file = {"path": "v/file", "sha256": digest_of(b"bytes"), "size": 5}

    class Service(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.end_headers()
            items = [file, file | {"path": "v/link", "link": link}]
            self.wfile.write(json.dumps({"items": items, "next": None}).encode())

        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            member = tarfile.TarInfo(digest_of(b"bytes"))
            member.size = 5
            with tarfile.open(fileobj=self.wfile, mode="w|") as pack:
                pack.addfile(member, io.BytesIO(b"bytes"))

    with HTTPServer(("127.0.0.1", 0), Service) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        download(Client(f"http://127.0.0.1:{server.server_port}"), "id", tmp_path)
        server.shutdown()
    assert links_in(tmp_path) == {}
    assert (tmp_path / "v/link").read_bytes() == b"bytes"


def test_a_bundle_holds_the_links_and_reproduces(linked: Build, shell: Shell) -> None:
    shell.run("get", linked["id"], "--bundle", "--sources", "--out", "k.tar")
    unpack = "tar -xf k.tar --strip-components=1; sha256sum -c SHA256SUMS"
    checked = subprocess.check_output(["sh", "-ec", unpack], cwd=shell.folder, text=True)
    assert "artifacts/default/lib/libk.so: OK" in checked
    assert links_in(shell.folder / "artifacts") == SONAMES
    assert shell.json("verify", "k.tar", "--rebuild")["outcome"] == "reproduced"
    assert shell.json("verify", linked["id"])["outcome"] == "reproduced"


def test_a_bundle_holds_copies_unless_asked_and_no_unsigned_link(
    service: RunningService, linked: Build
) -> None:
    keys = parse_public_keys(service.http.get(f"{service.url}/signing-key.pem").content, "served")
    url = f"/builds/{linked['id']}/bundle"
    copies, links = (service.http.get(url, params=query).content for query in ({}, {"links": 1}))
    with tarfile.open(fileobj=io.BytesIO(copies)) as tar:
        assert all(member.isfile() for member in tar)
    for content in (copies, links):
        bundle = check_bundle(io.BytesIO(content), keys)
        assert bundle.read("artifacts/default/lib/libk.so") == b"library\n"

    with tarfile.open(fileobj=io.BytesIO(links)) as tar:
        member = next(member for member in tar if member.issym())
    member.linkname = "../../../../outside"
    header = member.tobuf(tarfile.GNU_FORMAT)
    changed = links[: member.offset] + header + links[member.offset + len(header) :]
    with pytest.raises(RejectedError):
        check_bundle(io.BytesIO(changed), keys)
