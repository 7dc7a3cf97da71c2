"""Looks through a build's sources and artifacts for flags that did nothing."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from cukiln.app.engine.records import Build
from cukiln.app.engine.stage import Conclusion, Stage
from cukiln.core.checks import flag_effects
from cukiln.core.limits import MIB
from cukiln.core.problems import Problem
from cukiln.core.recipe.drivers import has_driver
from cukiln.core.sources.file_names import RECIPE_FILE
from cukiln.store.blobs import BlobStore

_LARGEST_SEARCHED = 16 * MIB
_NOT_CODE = (RECIPE_FILE, ".md", ".rst")
_BUILD_FILE = re.compile(r"(^|/)((GNU)?[Mm]akefile|CMakeLists\.txt)$|\.(mk|cmake)$")
_COMMENT = re.compile(rb"(?:^|(?<=\s))(?://[^\n]*|/\*(?:.*?\*/|.*\Z))", re.DOTALL)
_MACRO_TEST = re.compile(rb"(?:\bdefined[ (]*|#[ \t]*if(?:n?def)?[ \t]+!?)([A-Z_][A-Z0-9_]+)")


class _Unused(NamedTuple):
    build_file: str | None
    """One that has a variable of the macro's name."""
    tested_macros: frozenset[str]


class IdleFlags(Stage):
    def conclude(self, build: Build) -> Conclusion:
        return Conclusion(problems=list(_warnings(build)))


def _warnings(build: Build) -> Iterator[Problem]:
    blobs, request = build.service.blobs, build.request
    yield from flag_effects.meant_as_off(request)
    idle: dict[str, Problem] = {}
    if len(request.variants) > 1:
        digests = {path: entry.content for path, entry in build.artifacts.items()}
        idle = flag_effects.without_effect(request, digests)
    for name, macro in flag_effects.changed_macros(request).items():
        unused = _if_unused(blobs, request.source, macro)
        is_compared = len({variant[name] for variant in request.variants.values()}) > 1
        if unused is None or (is_compared and name not in idle):
            continue
        if unused.build_file and has_driver(request.recipe):
            idle[name] = flag_effects.meant_as_variable(name, macro, unused.build_file)
        else:
            idle[name] = flag_effects.unmentioned(name, macro, unused.tested_macros)
    yield from idle.values()


@lru_cache(maxsize=256)
def _if_unused(blobs: BlobStore, source: str, macro: str) -> _Unused | None:
    """None if a source file mentions the macro."""
    mention = re.compile(rb"\b%s\b" % macro.encode())
    build_file, tested = None, set[bytes]()
    for path, entry in blobs.tree(source).items():
        if entry.is_file and entry.size <= _LARGEST_SEARCHED and not path.endswith(_NOT_CODE):
            content = blobs.get(entry.content)
            tested_here = _MACRO_TEST.findall(content)
            if macro.encode() in content and mention.search(_COMMENT.sub(b"", content)):
                # A build file may write a source that tests the macro.
                if macro.encode() in tested_here or not _BUILD_FILE.search(path):
                    return None
                build_file = build_file or path
            tested.update(tested_here)
    return _Unused(build_file, frozenset(name.decode() for name in tested))
