"""`--toolchain image:REF`, on the CUDA 11.8 image of docker/."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from threading import Thread

import docker
import pytest
from cli.commandline import Shell
from support.cuda_image import IMAGE
from support.host_code import HOST_CODE, unstable, verified
from support.make_rules import EXPECTED, seen_in_each
from support.service import RunningService, kernel, running_service
from worker.sandbox.bench import Bench
from worker.sandbox.mirror import Mirror

from cukiln.core.toolchains.lock import Lock
from cukiln.settings import Settings
from cukiln_worker.executors.base import Executor
from cukiln_worker.executors.docker_pull import identify_image
from cukiln_worker.roots.provide import provide
from cukiln_worker.roots.root import LOCAL_NVCC

pytestmark = pytest.mark.system

RECIPE = """
[paths]
"gcc-9" = "gcc"

[kernels.k]
sources = ["*.cu"]
nvcc = ["-ccbin=gcc-9", "-lineinfo"]
outputs = ["ptx", "archive"]
"""


@pytest.fixture(scope="module")
def api(docker_host: str) -> Iterator[docker.APIClient]:
    with closing(docker.APIClient(docker_host)) as client:
        yield client


@pytest.fixture(scope="module")
def registry() -> Iterator[str]:
    """One that has no image."""
    with Mirror() as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def site(
    docker_host: str, registry: str, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[RunningService]:
    home = tmp_path_factory.mktemp("home")
    with running_service(
        home, env={"DOCKER_HOST": docker_host}, executor="docker", image_allow=f"{registry}/ours"
    ) as service:
        yield service


def test_a_shell_opens_in_an_image_and_an_editor_gets_other_headers(
    site, cuda_11_toolchain, docker_host, tmp_path
):
    build = site.build({"k.cu": kernel()}, toolchain=cuda_11_toolchain)["id"]
    own = {"CUKILN_HOME": str(tmp_path / "home"), "DOCKER_HOST": docker_host}
    user = Shell(tmp_path, site.env | own)
    assert "release 11.8" in user.run("shell", build, "--", "nvcc", "--version").stdout
    listed = user.run("compile-commands", build)
    assert "those of cuda-12.4 are used instead" in listed.stderr
    assert "--cuda-path=" in listed.stdout


def test_texture_references_are_sent_to_cuda_11_where_they_build(site, cuda_11_toolchain):
    files = {"k.cu": "texture<float, 1> table;\n" + kernel("*out = tex1Dfetch(table, 0);")}
    (error,) = site.submit(files, archs=["80"], wait=800)["problems"]
    assert "which CUDA 12 removed" in error["message"]
    assert "--toolchain image:" in error["remedy"]
    site.build(files, toolchain=cuda_11_toolchain, archs=["80"])


def test_sm_37_builds_twice_to_the_same_bytes(site: RunningService, cuda_11_toolchain: str) -> None:
    files = {"k.cu": kernel(), "cukiln.toml": RECIPE}
    first = site.build(files, toolchain=cuda_11_toolchain, archs=["37"])
    assert (first["toolchain"]["name"], first["toolchain"]["pinned"]) == (cuda_11_toolchain, True)
    (path,) = (path for path in site.hashes(first) if path.endswith(".ptx"))
    ptx = site.read(first, path).decode()
    assert "release 11.8" in ptx
    assert ".target sm_37" in ptx
    second = site.build(files, toolchain=cuda_11_toolchain, archs=["37"], no_cache=True)
    assert second["compiles"]["reused"] == 0
    assert site.hashes(second) == site.hashes(first)


def test_each_unfit_image_is_refused_with_its_cause(
    site: RunningService, cuda_11_toolchain: str, debian_image: str, registry: str
) -> None:
    for toolchain, cause in (
        (cuda_11_toolchain, "cannot build for sm_90a"),
        (f"image:{debian_image}", "it has no gcc"),
        (f"image:{registry}/ours/cuda:1", "neither has nor can pull"),
        (f"image:{registry}/ours-not/cuda:1", "may not pull it"),
    ):
        build = site.submit({"k.cu": kernel()}, wait=200, toolchain=toolchain, archs=["90a"])
        assert build["status"] == "failed"
        assert cause in build["problems"][0]["message"]


@pytest.mark.usefixtures("cuda_11_toolchain")
def test_a_recorded_image_outlives_its_tag_and_takes_a_shim(
    docker_executor: Executor, api: docker.APIClient, debian_image: str, tmp_path: Path
) -> None:
    api.tag(IMAGE, "cukiln-test-moving", force=True)
    lock = identify_image(api, Lock(name="image:cukiln-test-moving", kind="image"))
    api.tag(debian_image, "cukiln-test-moving", force=True)
    (tmp_path / "shim.c").write_text('#include <stdio.h>\nint main(void) { puts("shim"); }')
    paths = {"/usr/local/cuda-11.4": "/usr/local/cuda", "/usr/local/cuda-11.8": "/usr/local/cuda"}
    toolchain = provide(lock, Settings(), print, shim=tmp_path / "shim.c", paths=paths)
    bench = Bench(docker_executor, toolchain, tmp_path)
    bench.add("k.cu", kernel())
    assert bench.output("nvcc; /usr/local/cuda-11.4/bin/nvcc; id -un") == "shim\nshim\ncukiln\n"
    compile_it = f"{LOCAL_NVCC} -c k.cu && grep -ao 'tmpxft_[0-9a-f]*' k.o"
    assert set(bench.output(compile_it).split()) == {f"tmpxft_{4242:08x}"}


def test_its_make_remakes_shipped_files_and_its_gcc_is_seeded(
    site: RunningService, cuda_11_toolchain: str
) -> None:
    assert seen_in_each(site, toolchain=cuda_11_toolchain) == EXPECTED
    report = verified(site, site.build(HOST_CODE, toolchain=cuda_11_toolchain, archs=[]))
    assert (report["outcome"], unstable(report)) == ("reproduced", [])
