import pytest
from support.service import running_service

from cukiln import catalog

pytestmark = pytest.mark.system

SAMPLE = catalog.recipe_folder("ptx-header")
A, B = "default/rows/rows_ptx.h", "shuffle_reduction/rows/rows_ptx.h"


@pytest.fixture(scope="module")
def with_image(docker_host, cuda_11_toolchain, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with running_service(home, env={"DOCKER_HOST": docker_host}, executor="docker") as started:
        yield started


def test_the_sample_builds_twice_to_its_committed_header(with_image):
    asked = {"recipe": "ptx-header", "toolchain": None, "archs": [], "no_cache": True}
    first, second = (with_image.build(flags=["SHUFFLE_REDUCTION=on,off"], **asked) for _ in "12")
    assert first["problems"] == []
    assert second["compiles"] == {"total": 4, "done": 4, "reused": 0}
    assert set(with_image.hashes(first)) == {A, B}
    assert with_image.hashes(first) == with_image.hashes(second)
    tree, shuffles = with_image.read(first, A), with_image.read(first, B)
    assert tree == (SAMPLE / "include/rows_ptx.h").read_bytes()
    assert tree.count(b".target sm_37") == 2
    assert b"shfl" in shuffles
    assert b"shfl" not in tree


def test_an_edited_kernel_makes_the_committed_header_stale(with_image):
    files = {
        str(path.relative_to(SAMPLE)): path.read_text().replace("-= mean", "+= mean")
        for path in SAMPLE.rglob("*")
        if path.is_file()
    }
    build = with_image.submit(files, wait=800, toolchain=None, archs=[])
    assert build["status"] == "failed"
    (problem,) = build["problems"]
    assert "the code has changed" in problem["message"]
    assert "sub.f32" in problem["message"]
