"""Finds which kernel of one side stands for which of another.

An edit that retunes a kernel changes its launch shape, and often a template argument. It must be
compared all the same, since that is just the kind of edit that makes a kernel slower.
"""

from collections.abc import Mapping, Sequence

from cukiln.core.kernels.spelling import bare_name
from cukiln.core.timing.samples import Subject

Matched = dict[int, Subject]
"""By the side's number."""


def match(sides: Mapping[int, Sequence[Subject]], is_edited: bool = False) -> list[Matched]:
    """Each side's subjects are in the order of their first launches.

    Where the benchmark itself is edited, other shapes more likely mean other sizes.
    """
    families: dict[str, dict[int, list[Subject]]] = {}
    for side, subjects in sides.items():
        for subject in subjects:
            family = bare_name(subject.name) if subject.shape else subject.name
            families.setdefault(family, {}).setdefault(side, []).append(subject)
    return [each for family in families.values() for each in _within(family, is_edited)]


def _within(family: Mapping[int, Sequence[Subject]], is_edited: bool) -> list[Matched]:
    sets = set(map(frozenset, family.values()))
    is_retuned = len(sets) > 1 and not (is_edited and frozenset.intersection(*sets))
    if is_retuned and len(set(map(len, family.values()))) == 1:
        # Equal shapes would mislead: half the tile for one size is the old grid of the next size.
        return [dict(zip(family, row, strict=True)) for row in zip(*family.values(), strict=True)]
    alike: dict[Subject, Matched] = {}
    for side, subjects in family.items():
        for subject in subjects:
            alike.setdefault(subject, {})[side] = subject
    return list(alike.values())
