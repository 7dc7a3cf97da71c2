"""An image is found again in an engine that gives it another id, as containerd's store does."""

import gzip
import io
import json
import tarfile
import uuid
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import docker
import pytest

from cukiln.core.digest import digest_of
from cukiln.core.problems import RefusedError
from cukiln.core.toolchains.lock import Lock
from cukiln_worker.executors.docker_pull import _with_classic_id, identify_image, pinned_image

pytestmark = pytest.mark.system
OCI = "application/vnd.oci.image"


@pytest.fixture
def api(docker_host):
    with closing(docker.APIClient(docker_host)) as client:
        yield client
        for image in set(client.images("cukiln-test-stores", quiet=True)):
            client.remove_image(image, force=True)


def imported(api, file, *changes):
    """The lock and the id of a new image with one empty file."""
    buffer, tag = io.BytesIO(), uuid.uuid4().hex
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.addfile(tarfile.TarInfo(file))
    api.import_image_from_data(buffer.getvalue(), "cukiln-test-stores", tag, list(changes))
    name = f"cukiln-test-stores:{tag}"
    lock = identify_image(api, Lock(name=f"image:{name}", kind="image"))
    # containerd's store makes an origin up, and no test may ask a registry for it.
    return lock.model_copy(update={"origin": ""}), api.inspect_image(name)["Id"]


def test_the_same_contents_serve_under_another_id_and_no_others_do(api):
    file = uuid.uuid4().hex
    lock, first = imported(api, file)
    api.remove_image(first, force=True)
    imported(api, f"{file}-other")
    imported(api, file, "ENV PATH=/elsewhere")
    with pytest.raises(RefusedError, match="docker load"):
        pinned_image(api, lock)
    _, second = imported(api, file)
    assert pinned_image(api, lock) == second != first
    assert identify_image(api, lock).identity == lock.identity


def test_an_id_that_an_earlier_release_recorded_still_finds_its_image(api):
    lock, recorded = imported(api, uuid.uuid4().hex)
    assert pinned_image(api, lock.model_copy(update={"identity": recorded})) == recorded
    with pytest.raises(RefusedError, match="docker load"):
        pinned_image(api, lock.model_copy(update={"identity": f"sha256:{'0' * 64}"}))


class Registry(ThreadingHTTPServer):
    """It has one image, whose id in each kind of store is known."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.blobs, self.requests = {}, 0
        layer = tarfile.TarInfo(uuid.uuid4().hex).tobuf() + bytes(1024)
        rootfs = {"type": "layers", "diff_ids": [f"sha256:{digest_of(layer)}"]}
        config = json.dumps({"os": "linux", "architecture": "amd64", "rootfs": rootfs})
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{OCI}.manifest.v1+json",
            "config": self._add("config.v1+json", config.encode()),
            "layers": [self._add("layer.v1.tar+gzip", gzip.compress(layer))],
        }
        digest = self._add("manifest.v1+json", json.dumps(manifest).encode())["digest"]
        self.ids = {"classic": manifest["config"]["digest"], "containerd": digest}
        self.origin = f"127.0.0.1:{self.server_port}/image@{digest}"

    def _add(self, kind, content):
        self.blobs[digest := f"sha256:{digest_of(content)}"] = (f"{OCI}.{kind}", content)
        return {"mediaType": f"{OCI}.{kind}", "digest": digest, "size": len(content)}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        kind, content = self.server.blobs.get(self.path.rpartition("/")[2], ("text/plain", b""))
        self.send_response(200 if content or self.path == "/v2/" else 404)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", len(content))
        self.end_headers()
        self.wfile.write(content if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


def test_an_id_from_the_other_store_finds_its_image_by_origin_or_by_tag(api):
    with Registry() as registry:
        Thread(target=registry.serve_forever, args=(0.01,), daemon=True).start()
        name = f"cukiln-test-stores:{uuid.uuid4().hex}"
        classic, containerd = (
            Lock(name=f"image:{name}", kind="image", identity=each, origin=registry.origin)
            for each in registry.ids.values()
        )
        pulled = pinned_image(api, classic)
        asked = registry.requests
        # Whichever store this engine has, one of the two ids is not its own.
        assert pinned_image(api, classic) == pinned_image(api, containerd) == pulled
        assert registry.requests == asked
        registry.shutdown()
    api.tag(pulled, *name.split(":"))
    assert pinned_image(api, classic.model_copy(update={"origin": ""})) == pulled
    # The classic store finds it sooner, so the saved image is read here directly.
    assert _with_classic_id(api, classic)["Id"] == pulled
    assert _with_classic_id(api, containerd) is None
