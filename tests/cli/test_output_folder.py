import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from cli.commandline import BUILD
from support.service import TOOLCHAIN, kernel

from cukiln.client import Client, ConflictError, ServiceError, download

CUBIN = "default/kernels/sm_80/a.cubin"


@pytest.fixture(scope="module")
def built(service):
    return service.build({"a.cu": kernel()})["id"]


def test_earlier_artifacts_go_even_after_a_failure_and_the_users_files_stay(shell):
    shell.write({"good.cu": kernel(), "bad.cu": kernel()})
    shell.run(*BUILD)
    good = next((shell.folder / "cukiln-out").rglob("good.cubin"))
    written = good.stat()
    shell.write({"bad.cu": "nonsense", "cukiln-out/default/mine.cu": "not a source"})
    assert shell.json(*BUILD, status=1)["compiles"]["total"] == 2
    assert shell.files() == ["good.cubin", "mine.cu"]
    assert (good.stat().st_ino, good.stat().st_mtime_ns) == (written.st_ino, written.st_mtime_ns)


def test_an_artifact_that_was_edited_is_set_aside_and_fetched_again(client, built, tmp_path):
    download(client, built, tmp_path)
    (tmp_path / CUBIN).write_text("patched")
    download(client, built, tmp_path)
    assert (tmp_path / CUBIN).read_bytes() == client.read_artifact(built, CUBIN)
    assert (tmp_path / f"{CUBIN}.edited").read_text() == "patched"


def test_a_file_of_the_users_is_replaced_only_by_force(shell, built):
    shell.write({f"out/{CUBIN}": "mine"})
    assert "--force" in shell.run("get", built, "--out", "out", status=2).stderr
    assert (shell.folder / "out" / CUBIN).read_text() == "mine"
    shell.run("get", built, "--out", "out", "--force")
    assert (shell.folder / "out" / CUBIN).read_bytes().startswith(b"\x7fELF")


def test_nothing_is_written_or_removed_through_a_link(client, built, tmp_path):
    download(client, built, tmp_path / "out")
    (tmp_path / "out/default").rename(tmp_path / "kept")
    (tmp_path / "out/default").symlink_to(tmp_path / "kept")
    with pytest.raises(ConflictError):
        download(client, built, tmp_path / "out", force=True)
    assert list((tmp_path / "kept").rglob("a.cubin"))


def test_equal_artifacts_all_arrive(client, tmp_path):
    asked = {"archs": ["80"], "toolchain": TOOLCHAIN, "flags": ["UNUSED=on,off"]}
    build = client.wait(client.submit(source={"files": {"a.cu": kernel()}}, **asked).id)
    first, second = download(client, build.id, tmp_path)
    assert (tmp_path / first.path).read_bytes() == (tmp_path / second.path).read_bytes()


def test_a_service_cannot_name_a_path_outside_the_folder(tmp_path):
    class Listing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            items = [{"path": "../outside", "sha256": "0" * 64, "size": 1}]
            self.wfile.write(json.dumps({"items": items, "next": None}).encode())

    with HTTPServer(("127.0.0.1", 0), Listing) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(ServiceError, match="safely"):
            download(Client(f"http://127.0.0.1:{server.server_port}"), "id", tmp_path / "out")
    assert not list(tmp_path.iterdir())
