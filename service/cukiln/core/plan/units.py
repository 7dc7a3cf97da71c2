"""Chooses the sources of a [kernels] table, with the archs and options of each."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from cukiln.core.problems import RefusedError, suggest
from cukiln.core.recipe.flags import Flag
from cukiln.core.recipe.schema import Kernels
from cukiln.core.sources import globs
from cukiln.core.sources.tree import Tree
from cukiln.core.toolchains.arch import Arch, parse_archs

SOURCE_SUFFIXES = (".cu", ".c", ".cc", ".cpp", ".cxx")


@dataclass(frozen=True)
class Unit:
    """One source file."""

    path: str
    allowed: frozenset[Arch] | None
    """The only real archs that it may be built for, if it has a filter."""
    options: tuple[str, ...]
    without_flags: frozenset[str]

    def archs_among(self, requested: Sequence[Arch]) -> list[Arch]:
        return [arch for arch in requested if self.allowed is None or arch.real in self.allowed]


def find_units(
    name: str, kernels: Kernels, tree: Tree, flags: Mapping[str, Flag]
) -> Iterator[Unit]:
    excluded = globs.by_path_or_name(kernels.exclude)
    rules = [
        (globs.by_path_or_name(rule.match), _filter(rule.archs), rule) for rule in kernels.files
    ]
    for flag in (flag for rule in kernels.files for flag in rule.without_flags):
        if flags and flag not in flags:
            raise RefusedError(
                "unknown-flag",
                f"kernels.{name}.files names {flag!r}, which is not a flag of the recipe.",
                suggest(flag, flags),
            )
    table_filter = _filter(kernels.archs)
    sources = _matching_sources(name, kernels, tree)
    for rule in kernels.files:
        if not rule.optional and not any(map(globs.by_path_or_name(rule.match), sources)):
            raise RefusedError(
                "no-match",
                f"`{', '.join(rule.match)}` in kernels.{name}.files matches none of its sources.",
                "Correct the pattern, or give the rule `optional = true`.",
            )
    for path in sources:
        if excluded(path):
            continue
        _check_name(path)
        allowed, options, without = table_filter, list[str](), set[str]()
        for matches, rule_filter, rule in rules:
            if matches(path):
                if rule_filter is not None:
                    allowed = rule_filter if allowed is None else allowed & rule_filter
                options += rule.nvcc
                without.update(rule.without_flags)
        yield Unit(path, allowed, tuple(options), frozenset(without))


def _filter(archs: Sequence[str | float]) -> frozenset[Arch] | None:
    return frozenset(arch.real for arch in parse_archs(archs)) or None


def _matching_sources(name: str, kernels: Kernels, tree: Tree) -> list[str]:
    candidates = [
        path
        for path in tree
        if path.endswith(SOURCE_SUFFIXES) and "/._" not in f"/{path}" and tree.file_at(path)
    ]
    found: set[str] = set()
    for pattern in kernels.sources:
        matched = list(filter(globs.from_root([pattern]), candidates))
        if not matched:
            seen = f"The sources include {', '.join(candidates[:3])}. " if candidates else ""
            raise RefusedError(
                "no-match",
                f"`{pattern}` in kernels.{name}.sources matches no CUDA or C++ file.",
                f"{seen}Correct the pattern. Files that .gitignore lists are not sent, and an "
                "archive's single top-level folder is removed from its paths.",
            )
        found.update(matched)
    return sorted(found)


def _check_name(path: str) -> None:
    if re.search(r'[\x00-\x1f`$\\"]', path):
        raise RefusedError(
            "bad-path",
            f"nvcc would pass the name {path!r} to a shell, which would interpret its `$`, quote, "
            "backquote, backslash or control character.",
            "Rename the file.",
        )
