import math
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cukiln.core.flags.variants import defines_of, environment_of, resolve_flags
from cukiln.core.problems import RefusedError
from cukiln.core.recipe.flags import Flag

DECLARED = {
    "STORE_P": Flag(),
    "HALF_ACCUMULATION": Flag(define="HALF_ACC", default=True),
    "EXTRA": Flag(env="ENABLE_EXTRA"),
}


def expand_variants(asked, declared):
    return resolve_flags(asked, declared, ()).variants


def test_variants_are_named_for_what_differs_from_the_defaults():
    variants = expand_variants({"STORE_P": "on,off", "HALF_ACCUMULATION": [True, False]}, DECLARED)
    assert set(variants) == {
        "default",
        "store_p",
        "no_half_accumulation",
        "no_half_accumulation+store_p",
    }


def test_off_is_undefined_and_zero_is_a_value():
    (variant,) = expand_variants(["A", "B=off", "C=0", "D=1;2"], {}).values()
    assert defines_of(variant, {}) == ["-DA", "-DC=0", "-DD=1;2"]


def test_an_environment_switch_is_unset_when_off_and_defines_nothing():
    variants = expand_variants(["EXTRA=on,off"], DECLARED)
    assert environment_of(variants["extra"], DECLARED) == {"ENABLE_EXTRA": "1"}
    assert environment_of(variants["default"], DECLARED) == {}
    assert defines_of(variants["extra"], DECLARED) == ["-DHALF_ACC"]


@pytest.mark.parametrize(
    ("asked", "meant"), [("store_p", "STORE_P"), ("HALF_ACC", "HALF_ACCUMULATION")]
)
def test_an_undeclared_flag_is_refused_with_the_nearest(asked, meant):
    with pytest.raises(RefusedError, match=f"Did you mean {meant}"):
        expand_variants([asked], DECLARED)


@pytest.mark.parametrize("asked", ["-DX", "X=", "X=$(id)", "X=`id`", "A B"])
def test_a_flag_that_a_shell_would_act_on_is_refused(asked):
    with pytest.raises(RefusedError):
        expand_variants([asked], {})


def test_a_huge_matrix_is_refused_without_being_listed():
    with pytest.raises(RefusedError, match="limit is 64"):
        expand_variants([f"F{n}=on,off" for n in range(200)], {})


@given(
    st.dictionaries(
        st.sampled_from(["A", "a", "NO_A"]),
        st.lists(
            st.booleans() | st.text("aA1/.+é", min_size=1, max_size=3),
            min_size=1,
            max_size=4,
            unique=True,
        ),
    )
)
def test_every_combination_gets_a_folder_name_of_its_own(asked):
    variants = expand_variants(asked, {})
    assert len(variants) == math.prod(map(len, asked.values()))
    assert all(re.fullmatch(r"[a-z][a-z0-9_.+-]*", name) for name in variants)
