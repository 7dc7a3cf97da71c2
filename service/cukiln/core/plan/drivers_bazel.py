"""The command that drives Bazel, with no server, no sandbox of its own and no network."""

from cukiln.core.plan.drivers_scripts import Script, Wishes
from cukiln.core.plan.steps import Plan
from cukiln.core.recipe_build_systems import Bazel
from cukiln.core.tree import Tree

HOME = ".cukiln-bazel"
"""In the sources, so that one tree holds all that a compile reads."""
OUTPUT_BASE = f"{HOME}/base"


def bazel_script(plan: Plan, table: Bazel, wishes: Wishes, tree: Tree) -> Script:
    return Script(("bazel",), tree, wishes.folder)
