"""Drops what Ninja, CMake, Meson and setuptools remember of a build on another machine."""

import re
from itertools import filterfalse

from cukiln.core.request import Request
from cukiln.core.sources import globs
from cukiln.core.sources.tree import Tree

# These make a build system treat old outputs as up to date, or override the request's settings.
_OLD_STATE = re.compile(
    r"(^|/)(\.ninja_(log|deps)$|CMakeCache\.txt$|meson-private/"
    r"|build/(lib|temp|bdist)\.linux-[^/]+/)"
)


def without_old_state(request: Request, tree: Tree) -> Tree:
    if not request.traits.remakes_shipped_files:
        return tree
    # Some projects keep their own modules in a CMakeFiles, so it must have the mark of CMake.
    marks = [path for path in tree if path.endswith("CMakeFiles/cmake.check_cache")]
    cmakes = tuple(path.removesuffix("cmake.check_cache") for path in marks)
    found = (path for path in tree if _OLD_STATE.search(path) or path.startswith(cmakes))
    old = set(filterfalse(globs.from_root(request.recipe.keep), found))
    return tree.where(lambda path: path not in old) if old else tree
