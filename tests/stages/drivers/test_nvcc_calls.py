"""Which nvcc calls leave the driver's sandbox, and how archs are read and spelled."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cukiln.core.compilers.nvcc import parse
from cukiln.core.compilers.nvcc_archs import archs_of, with_archs
from cukiln.core.drivers.reach import ANY_VARIABLE
from cukiln.core.drivers.travel import (
    can_travel,
    environment_that_matters,
    seems_to_travel,
    variables_given,
)
from cukiln.core.toolchains.arch import parse_archs
from cukiln.core.toolchains.arch_spelling import spell

SUPPORTED = ("sm_75", "sm_80", "sm_86", "sm_90", "sm_90a")
ARCH_LISTS = st.lists(st.sampled_from(["75", "8.0+PTX", "86", "90a", "120f"]), min_size=1)


def call(line):
    return parse(line.split(), "/src", lambda _: "-DX -gencode arch=compute_75,code=sm_75")


@pytest.mark.parametrize(
    ("line", "travels"),
    [
        ("-c k.cu -o k.o", True),
        ("main.cu -o app", True),
        ("-x cu -c k.inl", True),
        ("-c k.cu -Xcompiler -E", True),
        ("-MD -MT k.cu -dlink k.o -o link.o", False),
        ("--version", False),
        ("-M k.cu", False),
        ("-c k.cu -o /tmp/k.o", False),
        ("-c k.cu -o ../out/k.o", False),
        ("-c /tmp/k.cu", False),
        ("-x cu -c -", False),
        ("-c k.cu -I/tmp/made -DLOG=/tmp/log", True),
        ("-v CMakeCUDACompilerId.cu", False),
    ],
)
def test_only_compiles_of_the_sources_travel(line, travels):
    assert can_travel(call(line), {}) == travels
    assert not can_travel(call(line), {"LD_PRELOAD": "/src/own.so"})


def test_the_first_sandbox_guesses_from_the_words():
    assert seems_to_travel(call("-c k.cu -o ../out/k.o"))
    assert not seems_to_travel(call("-c k.cu -DLOG=/tmp/log"))


def test_a_checked_call_gets_the_variables_that_were_asked_for():
    environment = {"A": "1", "B": "2", "LANG": "C.UTF-8", "MAKEFLAGS": "-j4", "MAX_JOBS": "4"}
    environment |= {"TZ": "UTC"}
    assert list(variables_given(environment, {"A", "MAKEFLAGS", "TZ"})) == ["A", "LANG"]
    assert list(variables_given(environment, {ANY_VARIABLE})) == ["A", "B", "LANG", "MAX_JOBS"]


@pytest.mark.parametrize(
    ("line", "archs"),
    [
        ("", "sm_75"),
        ("-arch sm_86", "sm_86"),
        ("-arch=sm_30", "sm_30"),
        ("-arch=sm_86 -ptx", "compute_86"),
        ("-arch=all-major", "sm_80 sm_90"),
        ("-arch=compute_80 -code=sm_80,sm_86", "sm_80 sm_86"),
        ('-gencode arch=compute_90a,code="sm_90a"', "sm_90a"),
        ("--generate-code=arch=compute_80,code=[compute_80,sm_80]", "sm_80 compute_80"),
    ],
)
def test_a_calls_archs_are_read_in_every_form(line, archs):
    assert archs_of(call(f"{line} k.cu"), SUPPORTED) == tuple(archs.split())


@given(ARCH_LISTS)
def test_a_spelled_list_reads_back(words):
    archs = parse_archs(words)
    assert parse_archs([spell(archs, "torch")]) == parse_archs([spell(archs, "sm")]) == archs
    assert archs_of(call(spell(archs, "gencode")), SUPPORTED) == tuple(map(str, archs))


def test_cmake_gets_ptx_only_where_it_was_asked_for():
    assert spell(parse_archs(["80", "9.0+PTX", "compute_120"]), "cmake") == "80-real;90;120-virtual"


def test_only_what_compilers_read_enters_a_compiles_key():
    environment = {"MAKEFLAGS": "-j4", "PWD": "/src", "CPATH": "x", "TOOL": "1"}
    assert environment_that_matters(call("k.cu"), environment) == {"CPATH": "x"}
    assert "TOOL" in environment_that_matters(call("-ccbin tools/cc k.cu"), environment)


def test_a_toolchain_may_have_archs_that_no_request_can_name():
    assert archs_of(call("-arch=all -c k.cu"), ["sm_80", "sm_130"]) == ("sm_80", "sm_130")


@pytest.mark.parametrize(
    ("line", "forced"),
    [
        ("-c k.cu", "80:sm_80 90a:sm_90a -c k.cu"),
        ("-arch compute_75 -code=sm_75 -c k.cu", "80:sm_80 90a:sm_90a -c k.cu"),
        ("-optf more -c k.cu", "80:sm_80 90a:sm_90a -DX -c k.cu"),
        ("-arch=native -dlink k.o", "80:sm_80 90a:sm_90a -dlink k.o"),
        ("-arch=sm_75 -cubin k.cu", "80:sm_80 -cubin k.cu"),
        ("-arch=sm_90 -cubin k.cu", "90a:sm_90a -cubin k.cu"),
        ("-arch=sm_75 -ptx k.cu", "80:compute_80 -ptx k.cu"),
        ("-arch=sm_75 -dlto -dc k.cu", "80:lto_80 90a:lto_90a -dc k.cu"),
        ("-arch=sm_75 -dlto k.o", "80:sm_80 90a:sm_90a -dlto k.o"),
    ],
)
def test_forced_archs_replace_a_calls_own(line, forced):
    words = with_archs(call(line), parse_archs(["80,90a"]))
    assert " ".join(words).replace("-gencode=arch=compute_", "").replace(",code=", ":") == forced
