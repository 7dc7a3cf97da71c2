import re

import pytest
from support.service import kernel

HEADER = "default/k/k_ptx.h"
KERNELS = {"k": {"sources": ["*.cu"], "outputs": ["ptx-header", "ptx"]}}
AWKWARD = r'asm volatile("// a \"quote\", a \\ and a trigraph ?" "?/ end");'
FILES = {"one.cu": kernel(AWKWARD), "two-b.cu": kernel("*out = 2;")}


@pytest.fixture(scope="module")
def first(service):
    return service.build(FILES, recipe={"kernels": KERNELS}, archs=["8.0+PTX"])


@pytest.fixture(scope="module")
def header(service, first):
    return service.read(first, HEADER).decode()


def held_to(service, committed, rule=None, **request):
    rule = {"artifact": "k/k_ptx.h", "file": "include/k.h"} | (rule or {})
    files = FILES | ({} if committed is None else {"include/k.h": committed})
    recipe = {"kernels": KERNELS, "must_equal": [rule]}
    return service.submit(files, wait=800, recipe=recipe, **request)


def outcome(build):
    return [build["status"], *(problem["code"] for problem in build["problems"])]


def test_a_c_program_reads_each_ptx_file_exactly(service, first, header):
    program = '#include <stdio.h>\n#include "k_ptx.h"\nint main(void) {'
    program += "fputs(k_one_compute_80, stdout); fputs(k_two_b_compute_80, stdout); }\n"
    run = ["sh", "-c", "gcc -std=c11 -Wall -Werror main.c -o /tmp/print && /tmp/print >printed"]
    generate = {"run": run, "inputs": ["."], "outputs": ["printed"], "artifacts": ["printed"]}
    files = {"main.c": program, "k_ptx.h": header, "k.cu": kernel()}
    printed = service.read(
        service.build(files, recipe={"generate": {"print": generate}}), "default/printed"
    )
    ptx = [service.read(first, f"default/k/compute_80/{stem}.ptx") for stem in ("one", "two-b")]
    assert printed == b"".join(ptx)
    assert b'"quote", a \\ and a trigraph ??/' in printed


def test_the_header_alone_is_published_when_it_alone_is_asked_for(service, header):
    build = service.build(
        FILES, recipe={"kernels": {"k": KERNELS["k"] | {"outputs": "ptx-header"}}}
    )
    assert list(service.hashes(build)) == [HEADER]
    assert service.read(build, HEADER).decode() == header


def test_an_artifact_that_equals_the_committed_file_passes(service, header):
    assert outcome(held_to(service, header)) == ["succeeded"]


def test_changed_code_fails_with_its_diff(service, header):
    build = held_to(service, header.replace("st.global", "st.shared", 1), {"banner": "warn"})
    assert outcome(build) == ["failed", "committed-file-differs"]
    assert re.search(r"\n-.*st\.shared.*\n\+.*st\.global", build["problems"][0]["message"])
    assert not build["refused"]
    assert service.read(build, HEADER).decode() == header


@pytest.mark.parametrize(("banner", "status"), [("fail", "failed"), ("warn", "succeeded")])
def test_a_changed_banner_names_both_compilers(service, header, banner, status):
    older = re.sub(r"release 13\.0, V[\d.]+", "release 12.4, V12.4.131", header)
    build = held_to(service, older, {"banner": banner})
    assert outcome(build) == [status, "committed-banner-differs"]
    assert "nvcc 12.4.131, and this build used 13.0." in build["problems"][0]["message"]


def test_a_missing_file_or_artifact_fails(service, header):
    assert outcome(held_to(service, None)) == ["failed", "committed-file-missing"]
    build = held_to(service, header, {"artifact": "k_ptx.h"})
    assert outcome(build) == ["failed", "no-such-artifact"]
    assert "k/k_ptx.h" in build["problems"][0]["remedy"]


@pytest.mark.parametrize(
    ("rule", "asked"), [({"variant": "b"}, {}), ({"archs": 90}, {}), ({}, {"only": "one.cu"})]
)
def test_a_build_of_something_else_says_that_it_did_not_compare(service, rule, asked):
    assert outcome(held_to(service, "stale", rule, **asked)) == ["succeeded", "not-compared"]


def test_a_makefile_that_overwrites_the_committed_file_is_still_held_to_it(service):
    makefile = "all:\n\tnvcc -ptx -arch=sm_80 k.cu -o ../include/k.ptx\n"
    files = {"gpu/Makefile": makefile, "gpu/k.cu": kernel(), "include/k.ptx": "old\n"}
    recipe = {
        "make": {"folder": "gpu", "artifacts": ["include/k.ptx"]},
        "must_equal": [{"artifact": "include/k.ptx"}],
    }
    stale = service.submit(files, wait=800, recipe=recipe)
    assert outcome(stale) == ["failed", "committed-file-differs"]
    assert "\n-old\n+//" in stale["problems"][0]["message"]
    files["include/k.ptx"] = service.read(stale, "default/include/k.ptx").decode()
    assert outcome(service.submit(files, wait=800, recipe=recipe)) == ["succeeded"]
