"""An image is found again in an engine that gives it another id, as containerd's store does."""

import io
import tarfile
import uuid
from contextlib import closing

import docker
import pytest

from cukiln.core.problems import RefusedError
from cukiln.core.toolchains.lock import Lock
from cukiln_worker.executors.docker_pull import identify_image, pinned_image

pytestmark = pytest.mark.system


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
