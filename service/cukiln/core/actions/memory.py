"""How much memory to keep free for work that is about to run."""

from cukiln.core.limits import MIB

ASSUMED_MEMORY = 512 * MIB
_MARGIN = 1.2


def expected_memory(last_peak: int | None) -> int:
    return ASSUMED_MEMORY if last_peak is None else int(last_peak * _MARGIN)
