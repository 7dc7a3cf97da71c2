"""A variant is named for what was chosen, not for what followed from it."""

from cukiln.core.flags.variants import resolve_flags
from cukiln.core.recipe.parsing import parse_recipe

FLAGS = parse_recipe('[flags.GPU]\n[flags.GRAPHS]\nneeds = "GPU"\ndefault = true').flags


def test_a_flag_that_its_parent_keeps_off_is_not_in_the_name():
    assert list(resolve_flags([], FLAGS, ()).variants) == ["default"]
    matrix = resolve_flags(["GPU=off,on", "GRAPHS=on,off"], FLAGS, ())
    assert set(matrix.variants) == {"default", "gpu", "gpu+no_graphs"}
