import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cukiln.core.flags.variants import defines_of, resolve_flags, settings_of
from cukiln.core.problems import RefusedError
from cukiln.core.recipe.parsing import parse_recipe
from cukiln.core.toolchains.arch import parse_archs

FLAGS = parse_recipe("""
[flags]
BLAS = { kind = "switch", variable = "WITH_BLAS", needs = "GPU", packages = "libcublas-dev" }
GPU = { kind = "switch", variable = "WITH_GPU", implies = { SORT = true } }
SORT = { kind = "switch" }
PAGED = { needs = "GPU", archs = [80, 90], implies = { PAGE_SIZES = [8, 16], FP8 = false } }
GRAPHS = { default = true, needs = "GPU" }
METAL = { unavailable = "it needs macOS" }
MODE = { choices = ["Debug", "Release"], default = "Release", variable = "BUILD_MODE" }
CHECKS = { needs = "MODE=Debug" }
TILE = { kind = "number", min = 16, max = 256 }
DIMS = { kind = "list", choices = [64, 128], default = [64] }
LABEL = { kind = "text" }
WIDE = { needs = "DIMS=128", archs = "90a", implies = { FP8 = true } }
""").flags


def resolve(*asked, archs="80"):
    return resolve_flags(asked, FLAGS, parse_archs([archs]))


def only_variant(*asked, archs="80"):
    (variant,) = resolve(*asked, archs=archs).variants.values()
    return variant


def test_a_flag_sets_the_flags_and_variables_that_it_implies():
    variant = only_variant("GPU", "PAGED")
    assert defines_of(variant, FLAGS) == ["-DDIMS=64", "-DGRAPHS", "-DPAGED", "-DSORT"]
    assert settings_of(variant, FLAGS) == {
        "WITH_GPU": True,
        "WITH_BLAS": False,
        "PAGE_SIZES": "8;16",
        "FP8": False,
        "BUILD_MODE": "Release",
    }
    assert "PAGE_SIZES" not in settings_of(only_variant("GPU"), FLAGS)


def test_a_default_gives_way_where_its_parent_is_off():
    assert only_variant()["GRAPHS"] is False
    assert only_variant("GPU")["GRAPHS"] is True


def test_a_default_that_an_arch_turns_off_is_told():
    flags = parse_recipe("[flags.FAST]\ndefault = true\narchs = 90").flags
    choice = resolve_flags([], flags, parse_archs([80]))
    assert choice.variants == {"no_fast": {"FAST": False}}
    assert [warning.code for warning in choice.warnings] == ["flag-turned-off"]


def test_packages_come_only_with_their_flag():
    assert resolve("GPU").packages == ()
    assert resolve("GPU", "BLAS=on,off").packages == ("libcublas-dev",)


@pytest.mark.parametrize(
    ("asked", "archs", "cause"),
    [
        ("BLAS", "80", "BLAS needs GPU"),
        ("CHECKS", "80", "CHECKS needs MODE=Debug"),
        ("METAL", "80", "unavailable: it needs macOS"),
        ("GPU PAGED", "75,80", "only with the archs 80, 90, and the build has sm_75"),
        ("WIDE DIMS=64;128", "90", "only with the archs 90a"),
        ("WIDE", "90a", "needs DIMS=128"),
        ("GPU SORT=off", "80", "GPU implies SORT=on"),
        ("GPU PAGED WIDE DIMS=128", "90a", "PAGED implies FP8=off, but WIDE implies FP8=on"),
        ("BLAS TILE=16,32", "80", "No combination"),
        ("GPU=maybe", "80", "on or off"),
        ("MODE=debug", "80", "Did you mean Debug"),
        ("TILE=8", "80", "at least 16, at most 256"),
        ("TILE=nan", "80", "a number"),
        ("LABEL", "80", "a text"),
        ("DIMS=64;96", "80", "from 64, 128"),
    ],
)
def test_an_impossible_request_is_refused_with_its_cause(asked, archs, cause):
    with pytest.raises(RefusedError, match=cause):
        resolve(*asked.split(), archs=archs)


def test_values_are_read_by_their_kind():
    asked = ["GPU=1", "SORT=yes", "PAGED", "TILE=16", "DIMS=128; 64;", "LABEL=on", "WIDE=off"]
    variant = only_variant(*asked, archs="9.0a+PTX")
    read = [variant[name] for name in ("GPU", "PAGED", "TILE", "DIMS", "LABEL")]
    assert read == [True, True, "16", "128;64", "on"]


def test_a_matrix_skips_what_is_impossible_and_says_so():
    choice = resolve("GPU=on,off", "BLAS=on,off", "TILE=32")
    assert len(choice.variants) == 3
    (warning,) = choice.warnings
    assert warning.message == "Skipped 1 of 4 combinations (GPU=off BLAS=on): BLAS needs GPU."


def test_the_limit_counts_the_variants_that_are_left():
    switches = [f"{name}=on,off" for name in ("GPU", "BLAS", "SORT", "PAGED", "GRAPHS", "METAL")]
    assert len(resolve(*switches, "TILE=16,32").variants) == 20


@given(
    st.dictionaries(
        st.sampled_from(["GPU", "BLAS", "SORT", "PAGED", "GRAPHS", "METAL"]),
        st.lists(st.booleans(), min_size=1, unique=True),
    ),
    st.sampled_from(["75", "80"]),
)
def test_a_matrix_builds_just_the_combinations_that_keep_the_rules(asked, arch):
    def is_possible(row):
        if row.get("METAL") or (row.get("PAGED") and arch == "75"):
            return False
        if row.get("GPU"):
            return row.get("SORT", True)
        return not any(row.get(name) for name in ("BLAS", "PAGED", "GRAPHS"))

    rows = [dict(zip(asked, row, strict=True)) for row in itertools.product(*asked.values())]
    try:
        variants = resolve_flags(asked, FLAGS, parse_archs([arch])).variants.values()
    except RefusedError:
        variants = []
    built = [{name: variant[name] for name in asked} for variant in variants]
    assert built == list(filter(is_possible, rows))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ('GPU = {}\nA = { needs = "GUP" }', "Did you mean GPU"),
        ('A = { needs = "B" }\nB = { needs = "A=off" }', "cycle"),
        ('A = { kind = "choice" }', "needs `choices`"),
        ('A = { kind = "number", max = 4, default = 5 }', "at most 4"),
        ('A = { unavailable = "no", default = true }', "off by default"),
        ('A = { implies = { B = "x" } }\nB = { kind = "number" }', "a number"),
        (
            'A = { implies = { USE_B = true } }\nB = { variable = "USE_B" }',
            "flag instead, B",
        ),
        ('A = { need = "B" }', "Did you mean needs"),
    ],
)
def test_a_recipe_with_unsound_rules_is_refused(flags, cause):
    with pytest.raises(RefusedError, match=cause):
        parse_recipe(f"[flags]\n{flags}")
