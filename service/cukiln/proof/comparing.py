"""Compares two builds' artifacts, and explains the first differences."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from cukiln.binaries.file_bytes import Content
from cukiln.core.drivers.cmake_targets import newly_published
from cukiln.core.limits import MIB
from cukiln.core.problems import CukilnError
from cukiln.core.sources.tree import Entry
from cukiln.proof.outcomes import Difference

MOST_EXPLAINED = 20
MOST_EXPLAINED_BYTES = 1024 * MIB


class Side(NamedTuple):
    artifacts: Mapping[str, Entry]
    read: Callable[[str], Content]


def compare(original: Side, rebuilt: Side) -> list[Difference]:
    differences: list[Difference] = []
    explained, bytes_left = 0, MOST_EXPLAINED_BYTES
    ignored = newly_published(original.artifacts, rebuilt.artifacts)
    for path in sorted({*original.artifacts, *rebuilt.artifacts} - ignored):
        before, after = original.artifacts.get(path), rebuilt.artifacts.get(path)
        if before is None or after is None:
            lines = [f"only the {'original' if before else 'rebuild'} has it"]
        elif before.content == after.content:
            continue
        elif explained >= MOST_EXPLAINED or before.size + after.size > bytes_left:
            lines = []
        else:
            explained, bytes_left = explained + 1, bytes_left - before.size - after.size
            lines = _explain(path, original, rebuilt)
        digests = (entry.content if entry else None for entry in (before, after))
        differences.append(Difference(path, next(digests), next(digests), lines))
    return differences


def _explain(path: str, original: Side, rebuilt: Side) -> list[str]:
    # Imported late: most verifications have nothing to explain.
    from cukiln.proof.explaining import explain

    try:
        return explain(original.read(path), rebuilt.read(path))
    except CukilnError as error:
        return [f"the two cannot be compared: {error.cause}"]
