"""With idle slots the host side is compiled beside ptxas, to plain nvcc's bytes."""

import os

import pytest
from support.service import TOOLCHAIN, kernel, running_service

TOOLCHAINS = os.environ.get("DIFFERENTIAL", TOOLCHAIN).split(":")[0].split(",")
HOST = """#include <vector>
__managed__ int total;
template <class T> __global__ void fill(T* p) { *p = total; }
int launch(std::vector<int>& v) { fill<<<1, 1>>>(v.data()); return v.size(); }
"""


@pytest.fixture(scope="module")
def roomy(tmp_path_factory):
    with running_service(tmp_path_factory.mktemp("home"), jobs=4) as started:
        yield started


@pytest.mark.system
@pytest.mark.parametrize("toolchain", TOOLCHAINS)
@pytest.mark.parametrize(
    ("options", "is_early"),
    [
        (["-O3", "-Xcompiler=-fPIC"], True),
        (["-rdc=true", "-Xfatbin=-compress-all"], True),
        (["-g"], False),
        (["-Xcompiler=-Wmissing-declarations"], False),
    ],
    ids=["optimised", "relocatable", "debug", "warning"],
)
def test_the_object_and_its_log_are_plain_nvccs(roomy, toolchain, options, is_early):
    table = {"sources": "k.cu", "outputs": ["object"], "nvcc": options}
    request = {"files": {"k.cu": HOST + kernel()}, "recipe": {"kernels": {"k": table}}}
    request |= {"archs": ["80", "9.0+PTX"], "toolchain": toolchain}
    cached, plain = roomy.build(**request), roomy.build(**request, no_cache=True)
    assert roomy.hashes(cached) == roomy.hashes(plain)
    assert roomy.log(cached) == roomy.log(plain)
    (step,) = roomy.steps(cached).values()
    assert ("early-host" in step["shortcuts"]) == is_early
