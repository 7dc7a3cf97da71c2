"""The workloads behind the manual's figures follow the bundled recipes as those change."""

import pytest
from benchmarks.workload import Workload

from cukiln import catalog


@pytest.mark.parametrize("toolchain", ["cuda-13.0", "host"])
@pytest.mark.parametrize("name", ["attention", "fmha-v2"])
def test_a_workloads_recipe_makes_only_cubins(tmp_path, name, toolchain):
    (tmp_path / "tree").mkdir()
    Workload(name, tmp_path / "tree", "", ("", ""), "", toolchain).lay_out(tmp_path / "copy")
    recipe = catalog.read_recipe(tmp_path / "copy/cukiln.toml")
    assert [list(table.outputs) for table in recipe.kernels.values()] == [["cubin"]]
    assert not (recipe.generate or recipe.tests or recipe.benchmarks)
    assert "HALF_ACCUMULATION" in recipe.flags
