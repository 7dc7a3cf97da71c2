import pytest
from hypothesis import given
from hypothesis import strategies as st

from cukiln.catalog import toolchains
from cukiln.core.problems import RefusedError
from cukiln.core.toolchains.arch import GPU_NAMES, parse_archs
from cukiln.core.toolchains.choice import choose_toolchain


@pytest.mark.parametrize(
    ("spellings", "canonical"),
    [
        (["80", "8.0", "sm_80", "80-real", 8.0, "SM80"], "sm_80"),
        (["8.0;8.6;9.0a"], "sm_80 sm_86 sm_90a"),
        (['"8.0 9.0+PTX"'], "sm_80 sm_90 compute_90"),
        (["75-virtual;120a-real"], "compute_75 sm_120a"),
        (["100f, compute_80"], "compute_80 sm_100f"),
        ([8, 10.0, 90, 8.6, 120.0], "sm_80 sm_86 sm_90 sm_100 sm_120"),
    ],
)
def test_every_spelling_gives_one_canonical_list(spellings, canonical):
    assert " ".join(map(str, parse_archs(spellings))) == canonical


@pytest.mark.parametrize("word", ["81", "80a", "90f", "hopper", "8.0.1", "-80", "native"])
def test_what_is_no_arch_is_refused_by_name(word):
    with pytest.raises(RefusedError, match=word):
        parse_archs([word])


@given(
    st.lists(
        st.tuples(st.sampled_from(sorted(GPU_NAMES)), st.sampled_from(["", "+PTX", "-virtual"]))
    )
)
def test_the_canonical_list_reads_back_as_itself_in_any_order(chosen):
    archs = parse_archs(f"{number // 10}.{number % 10}{kind}" for number, kind in chosen)
    assert parse_archs(map(str, reversed(archs))) == archs
    assert [arch.number for arch in archs] == sorted(arch.number for arch in archs)
    assert {arch.number for arch in archs} == {number for number, _ in chosen}


@pytest.mark.parametrize(("archs", "name"), [("70,90a", "cuda-12.9"), ("110", "cuda-13.0")])
def test_the_default_toolchain_is_one_that_has_the_archs(archs, name):
    assert choose_toolchain(None, parse_archs([archs]), toolchains()).name == name


@pytest.mark.parametrize(
    ("archs", "remedy"),
    [("70", "cuda-12.9"), ("10.1", "sm_101 is called sm_110"), ("37;90a", "No single toolchain")],
)
def test_an_arch_that_the_toolchain_lacks_is_refused_with_a_way_out(archs, remedy):
    with pytest.raises(RefusedError) as refusal:
        choose_toolchain("cuda-13.0", parse_archs([archs]), toolchains())
    assert remedy in refusal.value.remedy
