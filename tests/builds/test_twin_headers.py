"""Equal headers under `#pragma once`, which gcc takes for one file when their mtimes are equal."""

import pytest
from support.service import kernel
from support.tested import build_with, said

CONFIG = '#pragma once\n#include "tile.h"\n'
BOTH = '#include "a/config.h"\n#include "b/config.h"\n#ifndef B\n#define B 1111\n#endif\n'
HEADERS = {
    "a/config.h": CONFIG,
    "a/tile.h": "#define A 64\n",
    "b/config.h": CONFIG,
    "b/tile.h": "#define B 2222\n",
}
KERNELS = {"kernels": {"k": {"sources": ["k.cu"], "outputs": ["ptx"]}}}


def sources():
    return HEADERS | {"k.cu": BOTH + kernel("*(int*) out = B;")}


def outcome(service, files, **request):
    """The number that the kernel stores, and whether the twins were warned of."""
    build = service.build(files, **{"recipe": KERNELS} | request)
    (ptx,) = (service.read(build, path) for path in service.hashes(build) if path.endswith(".ptx"))
    (number,) = (number for number in (1111, 2222, 3333) if b", %d;" % number in ptx)
    return number, "included both a/config.h and b/config.h" in said(build)


def test_an_edit_of_a_file_that_was_never_read_parts_the_twins(service):
    files = sources()
    assert outcome(service, files | {"b/tile.h": files["a/tile.h"]}) == (1111, False)
    assert outcome(service, files) == (2222, False)


@pytest.mark.system
def test_the_cache_and_plain_nvcc_agree_through_edits_and_with_line_info(service):
    table = KERNELS["kernels"]["k"] | {"nvcc": ["-lineinfo"], "outputs": ["cubin"]}
    work = '#pragma once\n#include "tile.h"\n__device__ inline int f(int* p) { return *p * B; }\n'
    files = HEADERS | dict.fromkeys(("a/config.h", "b/config.h"), work)
    files["k.cu"] = '#include "b/config.h"\n' + kernel("*out = f((int*) out);")
    recipe, made = {"kernels": {"k": table}}, []
    for edit in ({}, {"a/tile.h": files["b/tile.h"]}):
        cached, plain = (
            service.hashes(service.build(files | edit, recipe=recipe, no_cache=n))
            for n in (False, True)
        )
        assert cached == plain
        made.append(cached)
    # A file that the compile never read has moved the header's mtime, which ptxas must not see.
    assert made[0] == made[1]


@pytest.mark.system
def test_the_first_sandbox_keeps_its_bytes_and_warns_even_from_the_cache(service):
    files, recipe = sources(), KERNELS | {"sandbox": 1}
    for edit in ({}, {}, {"README": ""}):
        assert outcome(service, files | edit, recipe=recipe) == (1111, True)


@pytest.mark.system
def test_a_library_that_is_vendored_twice_is_still_taken_once(service):
    files = sources() | dict.fromkeys(("a/config.h", "b/config.h"), CONFIG + "struct once {};\n")
    assert outcome(service, files | {"a/tile.h": files["b/tile.h"]}) == (2222, False)


@pytest.mark.system
def test_a_build_system_has_them_parted_in_place_and_through_the_shim(service):
    make = "k.ptx:\n\tg++ -E -x c++ k.cu | grep -q '= 2222'\n\tnvcc -arch=sm_80 -ptx k.cu\n"
    assert outcome(service, sources() | {"Makefile": make}, recipe=None) == (2222, False)


@pytest.mark.system
def test_twins_that_the_build_makes_with_one_mtime_are_named_once_they_differ(service):
    make = "k.ptx:\n\tcp -p a/config.h b\n\tnvcc -arch=sm_80 -ptx k.cu\n"
    files = sources() | {"Makefile": make}
    del files["b/config.h"]
    assert outcome(service, files | {"b/tile.h": files["a/tile.h"]}, recipe=None) == (1111, False)
    assert outcome(service, files, recipe=None) == (1111, True)


@pytest.mark.system
def test_a_test_program_has_them_parted(service):
    files = HEADERS | {"main.cpp": BOTH + "int main() { return B != 2222; }\n"}
    build = build_with(service, {"t": {"sources": ["main.cpp"]}}, files)
    assert build["status"] == "succeeded", said(build)
