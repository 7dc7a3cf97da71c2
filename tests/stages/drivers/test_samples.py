"""The CMake and Bazel samples build with the real tools, twice, to the same bytes."""

import ctypes
import subprocess

import pytest

pytestmark = pytest.mark.system


def twice(service, **request):
    first = service.build(**request)
    second = service.build(no_cache=True, **request)
    assert service.hashes(first) == service.hashes(second)
    assert second["compiles"]["reused"] == 0
    assert first["problems"] == []
    return first


def download(service, build, folder):
    for path in service.hashes(build):
        file = folder / path.rpartition("/")[2]
        file.write_bytes(service.read(build, path))
        file.chmod(0o755)


def test_the_cmake_sample_has_the_backends_that_its_flags_imply(service, tmp_path):
    build = twice(service, recipe="cmake-backends", archs=["86"], flags=["FLASHINFER", "BLOCK=64"])
    assert build["compiles"]["total"] == 2
    download(service, build, tmp_path)
    listed = subprocess.check_output([tmp_path / "list-backends"], text=True).splitlines()
    assert {"cuda-block 64", "flashinfer-head 128"} <= set(listed)
    assert any(line.startswith("thrust ") for line in listed)


@pytest.mark.parametrize(
    ("archs", "flags", "named"),
    [
        ("80", ["CUDA=off", "CUBLAS"], "CUDA"),
        ("80", ["CUDA=off", "CUTLASS"], "CUDA"),
        ("80", ["OPENCL_HOST_PTR"], "OPENCL"),
        ("75", ["FLASHINFER"], "sm_75"),
        ("80", ["METAL"], "macOS"),
    ],
)
def test_the_cmake_sample_refuses_what_its_rules_forbid(service, archs, flags, named):
    assert named in str(service.refusal(recipe="cmake-backends", archs=[archs], flags=flags))


def test_the_bazel_sample_links_every_op_that_its_flags_select(service, tmp_path):
    build = twice(service, recipe="bazel", archs=["86"], flags=["WITH_SOFTPLUS", "FAST_MATH"])
    assert build["compiles"]["total"] == 2
    assert "--use_fast_math" in service.log(build)
    download(service, build, tmp_path)
    library = ctypes.CDLL(str(tmp_path / "libops.so"))
    library.find_op.restype = ctypes.c_void_p
    found = [bool(library.find_op(name)) for name in (b"sigmoid", b"softplus", b"other")]
    assert found == [True, True, False]
