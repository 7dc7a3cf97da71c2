"""A flag's `env` in the compiles and links that cukiln plans itself."""

import pytest
from support.service import kernel
from support.tested import build_with, said, summary

FLAGS = {"OPTS": {"env": "NVCC_APPEND_FLAGS"}}
NUMBERED = "#ifndef N\n#define N 1111\n#endif\n"


def recipe(flags=FLAGS, **table):
    return {"flags": flags, "kernels": {"k": {"sources": ["*.cu"], "outputs": ["ptx"]} | table}}


def numbers(service, build):
    """The number in each PTX file, by the file's variant and name."""
    return {
        (path.split("/")[0].split("-")[0], path.rpartition("/")[2]): number
        for path in service.hashes(build)
        for number in (1111, 2222, 3333)
        if b", %d;" % number in service.read(build, path)
    }


def test_nvccs_own_variable_has_its_effect_and_is_cached_by_phase(service):
    files = {"k.cu": NUMBERED + kernel("*(int*) out = N;")}
    build = service.build(files, recipe=recipe(), flags={"OPTS": [False, "-O2 -DN=2222"]})
    assert sorted(numbers(service, build).values()) == [1111, 2222]
    again = service.build(files, recipe=recipe(), flags={"OPTS": "-O2 -DN=2222 -DUNUSED"})
    assert list(numbers(service, again).values()) == [2222]
    assert [step["reuse"] for step in service.steps(again).values()] == ["steps"]


@pytest.mark.system
def test_the_first_sandbox_still_drops_it(service):
    files = {"k.cu": NUMBERED + kernel("*(int*) out = N;")}
    build = service.build(files, recipe=recipe() | {"sandbox": 1}, flags={"OPTS": "-DN=2222"})
    assert list(numbers(service, build).values()) == [1111]


@pytest.mark.system
def test_variants_that_differ_in_another_variable_share_nothing_wrong(service):
    source = "#if __has_include(<n.h>)\n#include <n.h>\n#endif\n" + NUMBERED
    files = {name: source + kernel("*(int*) out = N;") for name in ("k.cu", "spared.cu")}
    files |= {"a/n.h": "#define N 2222\n", "b/n.h": "#define N 3333\n"}
    table = recipe({"P": {"env": "CPATH"}}, files=[{"match": "spared.cu", "without_flags": "P"}])
    assert numbers(service, service.build(files, recipe=table, flags={"P": ["a", "b"]})) == {
        ("p_a", "k.ptx"): 2222,
        ("p_b", "k.ptx"): 3333,
        ("p_a", "spared.ptx"): 1111,
        ("p_b", "spared.ptx"): 1111,
    }


@pytest.mark.system
def test_it_reaches_links_and_can_ask_for_relocatable_code(service):
    files = {
        "a.cu": "__device__ float f();\n" + kernel("*out = f();"),
        "b.cu": "__device__ float f() { return 1; }\n",
    }
    flags = {"OPTS": "-rdc=true -Xlinker=--defsym=from_the_flag=1"}
    build = service.build(files, recipe=recipe(outputs=["shared"]), flags=flags)
    (library,) = service.hashes(build)
    assert b"from_the_flag" in service.read(build, library)
    assert any(name.endswith("k_dlink.o") for name in service.steps(build))


@pytest.mark.system
def test_it_reaches_a_test_programs_compile_and_link(service):
    main = 'extern "C" int linked();\nextern "C" int real() { return N; }\n'
    files = {"main.cpp": main + "int main() { return linked() != 2222; }\n"}
    flags = {"OPTS": "-DN=2222 -Xlinker=--defsym=linked=real"}
    tests = {"t": {"sources": ["main.cpp"]}}
    build = build_with(service, tests, files, recipe={"flags": FLAGS}, flags=flags)
    assert build["status"] == "succeeded", said(build)
    assert [test["outcome"] for test in summary(service, build).values()] == ["passed"]


def test_flags_that_share_a_variable_add_up_or_are_refused(service):
    files = {"k.cu": NUMBERED + kernel("*(int*) out = N;")}
    flags = {"A": "-DN=M", "B": "-DM=2222"}
    shared = recipe(dict.fromkeys("AB", FLAGS["OPTS"]))
    assert list(numbers(service, service.build(files, recipe=shared, flags=flags)).values()) == [
        2222
    ]
    clashing = recipe({name: {"env": "MODE"} for name in "AB"})
    refusal = service.refusal(files, recipe=clashing, flags=flags)
    assert "B and another flag give MODE different values" in refusal["detail"]


def test_it_may_not_overrule_the_archs(service):
    refusal = service.refusal({"k.cu": kernel()}, recipe=recipe(), flags={"OPTS": "-arch=sm_90"})
    assert "gives nvcc an arch" in refusal["detail"]


@pytest.mark.system
def test_a_link_is_spared_the_options_that_need_sources(service):
    files = {"k.cu": kernel(), "more.txt": "-O2"}
    flags = {"OPTS": "-x cu --options-file more.txt"}
    assert (
        len(service.hashes(service.build(files, recipe=recipe(outputs=["shared"]), flags=flags)))
        == 1
    )
