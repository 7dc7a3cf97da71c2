"""What is known of a preprocessed text: its digests, with and without lines, and its markers."""

import re
from dataclasses import dataclass
from pathlib import Path

from cukiln.core.digest import digest_of
from cukiln_worker.compile.nvcc.dryrun import NotUnderstoodError
from cukiln_worker.compile.nvcc.markers import Marker, markers_in
from cukiln_worker.compile.nvcc.runner import Runner
from cukiln_worker.compile.trace import SCRATCH
from cukiln_worker.roots.root import LINES

_BLIND = f"{SCRATCH}/blind"
_ASSERT = re.compile(rb"^assert (\d+)$", re.MULTILINE)


@dataclass(frozen=True)
class Preprocessed:
    digest: str
    markers: list[Marker]
    blind_digest: str | None
    """Of all but its line numbers. None if the text may ask for one, other than by `assert`."""
    assert_lines: list[int]
    has_own_assert: bool
    """Those lines may go to a function of the project's, and not to the one that the PTX names."""
    has_spanning_tokens: bool
    """A line of it may be the inside of a raw string."""


def read_preprocessed(runner: Runner, path: str) -> Preprocessed:
    """roots/programs/lines.c says what it prints."""
    status, facts = runner.ask(LINES, "blind", path, _BLIND)
    if status:
        raise NotUnderstoodError("its preprocessed text cannot be read as lines")
    has_spans = b"\nspans\n" in facts
    is_blind = not has_spans and b"\npositions\n" not in facts
    return Preprocessed(
        _digest(runner.file(path)),
        markers_in(facts),
        _digest(runner.file(_BLIND)) if is_blind else None,
        list(map(int, _ASSERT.findall(facts))),
        b"\nown assert\n" in facts,
        has_spans,
    )


def _digest(file: Path) -> str:
    # Hashed in one piece, since after each piece the thread would wait for the GIL again.
    return digest_of(file.read_bytes())
