import pytest

from cukiln import catalog
from cukiln.core.flags.variants import resolve_flags
from cukiln.core.plan.next_steps import plan_next_steps
from cukiln.core.problems import RefusedError
from cukiln.core.recipe.schema import Recipe
from cukiln.core.request import Request
from cukiln.core.sources.tree import Entry, Tree
from cukiln.core.toolchains.arch import parse_archs

FILE = Entry("file", "0" * 64, 1)
MIXED = Recipe(
    kernels={"k": {"sources": ["*.cu"], "files": [{"match": "wgmma.cu", "archs": ["90a"]}]}}
)
FMHA = catalog.read_recipe(catalog.recipe_folder("fmha-v2") / "cukiln.toml")


def plan(recipe, paths, archs, flags=(), finished=None, **more):
    tree = Tree(dict.fromkeys(paths, FILE))
    request = Request(
        source_name="test",
        source=tree.digest,
        recipe_name=None,
        recipe=recipe,
        archs=[str(arch) for arch in parse_archs([archs])],
        toolchain_name="test",
        toolchain="1" * 64,
        variants=resolve_flags(flags, recipe.flags, ()).variants,
        **more,
    )
    return plan_next_steps(request, tree, finished or {})


def test_a_file_is_built_only_for_its_archs_and_the_rest_is_listed():
    made = plan(MIXED, ["plain.cu", "wgmma.cu"], "80;90a;120")
    assert len(made.cells) == 4
    assert made.left_out == {("k", "sm_80", "wgmma.cu"), ("k", "sm_120", "wgmma.cu")}


def test_90_for_sources_of_90a_is_warned_of():
    (warning,) = plan(MIXED, ["plain.cu", "wgmma.cu"], "90").warnings
    assert "wgmma.cu" in warning.message
    assert "90a" in warning.remedy


def test_an_arch_that_leaves_nothing_to_build_is_refused():
    with pytest.raises(RefusedError, match="sm_90a"):
        plan(MIXED, ["wgmma.cu"], "90")


def test_only_need_not_cover_all_the_archs_that_the_recipe_defaults_to():
    recipe = Recipe(archs=["80", "90a"], kernels=MIXED.kernels)
    assert len(plan(recipe, ["plain.cu", "wgmma.cu"], "80,90a", only=["wgmma.cu"]).cells) == 1


def test_only_takes_paths_or_file_names_and_must_match():
    recipe = Recipe(kernels={"k": {"sources": ["**/*.cu"]}})
    paths = ["a/x.cu", "b/x.cu", "b/y.cu"]
    assert {c.source for c in plan(recipe, paths, "80", only=["x.*"]).cells} == set(paths[:2])
    assert {c.source for c in plan(recipe, paths, "80", only=["b/*"]).cells} == set(paths[1:])
    with pytest.raises(RefusedError, match=r"z\.cu"):
        plan(recipe, paths, "80", only=["x.cu", "z.cu"])


def test_a_glob_that_matches_nothing_is_refused():
    with pytest.raises(RefusedError, match=r"\*\.cu.*matches no"):
        plan(MIXED, ["src/deep.cu"], "80")


def test_a_rule_that_matches_nothing_is_refused():
    with pytest.raises(RefusedError, match=r"wgmma\.cu.*optional"):
        plan(MIXED, ["plain.cu"], "80")


@pytest.mark.parametrize("options", [["-rdc", "true"], ["--relocatable-device-code=true"]])
def test_relocatable_code_is_device_linked_however_it_is_asked_for(options):
    table = {"sources": "*.cu", "outputs": "shared", "files": [{"match": "a.cu", "nvcc": options}]}
    assert "default/k/k_dlink.o" in plan(Recipe(kernels={"k": table}), ["a.cu"], "80").steps


def test_too_many_actions_are_refused(monkeypatch):
    monkeypatch.setattr("cukiln.core.plan.steps.MAX_ACTIONS", 3)
    with pytest.raises(RefusedError, match="limit of 3"):
        plan(MIXED, ["a.cu", "wgmma.cu"], "80,86,90a")


def test_a_generator_is_one_action_for_all_variants_and_sees_only_its_inputs():
    def keys(paths, flags):
        return {step.action.key for step in plan(FMHA, paths, "80", flags).steps.values()}

    inputs = ["setup.py", "src/a.h"]
    same = keys(inputs, ["STORE_P=on,off"])
    assert len(same) == 1
    assert keys([*inputs, "README.md", "generated/old_sm80.cu"], []) == same
    assert keys([*inputs, "src/b.h"], []) != same
    assert keys(inputs, ["ENABLE_SM120"]) != same


def test_fmha_takes_each_arch_from_the_name_and_spares_some_files_the_tricks():
    names = [
        "a_sm80.cu",
        "b_sm90.cu",
        "c_sm80.no_i2f_f2i.cu",
        "d_sm89.cu",
        "print_kernel_traits.cu",
    ]
    finished = {"default/generate:kernels": {f"/src/generated/{name}": FILE for name in names}}
    made = plan(
        FMHA, ["setup.py", "src/a.h", "generated/stale_sm80.cu"], "80,90a", finished=finished
    )
    compiles = {step.source: step for step in made.steps.values() if step.source}
    assert {source: step.archs for source, step in compiles.items()} == {
        "generated/a_sm80.cu": ("sm_80",),
        "generated/b_sm90.cu": ("sm_90a",),
        "generated/c_sm80.no_i2f_f2i.cu": ("sm_80",),
    }
    assert "stale_sm80.cu" in made.warnings[0].message
    tricks = {"-DUSE_I2F_EMULATION_TRICK", "-DUSE_F2I_EMULATION_TRICK"}
    assert tricks < set(compiles["generated/a_sm80.cu"].action.argv)
    assert tricks.isdisjoint(compiles["generated/c_sm80.no_i2f_f2i.cu"].action.argv)
