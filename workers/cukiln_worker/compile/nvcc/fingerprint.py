"""What cicc's front end makes of a text: evidence, not proof, that two texts give the same PTX.

It has three parts, since each alone misses some edits: the unoptimised IR, the C that the front end
writes for the device, and the stub for the host.
"""

import re
from collections.abc import Sequence

from cukiln.core.digest import digest_of
from cukiln_worker.compile.nvcc.dryrun import Phase
from cukiln_worker.compile.nvcc.phase_keys import (
    CICC_SIDE_FILES,
    DEVICE_TEXT,
    ID,
    MAKES_ID,
    STUB,
    Cacheable,
)
from cukiln_worker.compile.nvcc.runner import Runner
from cukiln_worker.compile.trace import SCRATCH
from cukiln_worker.roots.root import LINES

_GENERATED_NAME = re.compile(rb"__(?:T|C|cuda_local_var_\d+_)\d+")
"""These hold a count of all that came before, or a place in the text."""


def fingerprints(runner: Runner, items: Sequence[Cacheable]) -> list[str | None]:
    """None where the front end fails or prints a diagnostic, which a real compile must show."""
    phases = [_front_end(runner, item.phase) for item in items]
    runner.run([], phases)
    return [_read(runner, *pair) for pair in zip(items, phases, strict=True)]


def _front_end(runner: Runner, real: Phase) -> Phase:
    # By its arch, and not its place among the phases, since the files' names are in their text.
    stem = f"{SCRATCH}/{real.value('-arch')}"
    options = ["-o", *CICC_SIDE_FILES, *([ID] if MAKES_ID in real.argv else [])]
    files = {real.value(option): stem + option for option in options if option in real.argv}
    source = real.input(".ii")
    phase = real.changed(files | {source: f"{stem}.ii"}, "-O0", "-lto")
    status, _ = runner.ask(LINES, "flat", source, f"{stem}.ii")
    phase.status = status or None
    return phase


def _read(runner: Runner, item: Cacheable, phase: Phase) -> str | None:
    if not (phase.is_silent_success and item.key_for):
        return None
    ir, module_id, *texts = (
        runner.file(phase.value(option)).read_bytes() for option in ("-o", ID, DEVICE_TEXT, STUB)
    )
    parts = [ir, module_id, *map(_renumbered, texts)]
    return item.key_for("fingerprint", [digest_of(part) for part in parts])


def _renumbered(text: bytes) -> bytes:
    numbers: dict[bytes, bytes] = {}
    return _GENERATED_NAME.sub(
        lambda name: numbers.setdefault(name[0], b"\0%d\0" % len(numbers)), text
    )
