"""docker/cuda-11.8, built on a Debian base that is made here, so that nothing is pulled."""

import subprocess
from contextlib import closing
from pathlib import Path

import docker
import pytest

BASE = "cukiln-test-debian:12"
IMAGE = "cukiln-cuda:11.8"
_FOLDER = Path(__file__).parents[2] / "docker/cuda-11.8"


@pytest.fixture(scope="session")
def debian_image(docker_host: str, tmp_path_factory: pytest.TempPathFactory) -> str:
    with closing(docker.APIClient(docker_host, timeout=900)) as api:
        if not api.images(BASE):
            archive = tmp_path_factory.mktemp("debian") / "base.tar"
            quickly = ("--variant=apt", "--dpkgopt=path-exclude=/usr/share/doc/*")
            subprocess.run(["mmdebstrap", "--quiet", *quickly, "bookworm", archive], check=True)
            api.import_image_from_file(str(archive), *BASE.split(":"))
            archive.unlink()
    return BASE


@pytest.fixture(scope="session")
def cuda_11_toolchain(docker_host: str, debian_image: str) -> str:
    """A value for --toolchain, in the engine at `docker_host`."""
    with closing(docker.DockerClient(docker_host, timeout=1800)) as client:
        client.images.build(
            path=str(_FOLDER),
            tag=IMAGE,
            buildargs={"BASE": debian_image},
            network_mode="host",
            forcerm=True,
            rm=True,
        )
    return f"image:{IMAGE}"
