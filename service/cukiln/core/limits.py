"""The stated limits on a request and on a sandbox."""

from dataclasses import dataclass

MIB = 1 << 20
GIB = 1 << 30
DAY_SECONDS = 86400

MAX_UPLOAD_BYTES = 2 * GIB
MAX_UNPACKED_BYTES = 8 * GIB
MAX_JSON_BYTES = 64 * MIB
MAX_RECIPE_BYTES = 1 * MIB
MAX_FILES = 200_000
MAX_VARIANTS = 64
MAX_TUNED_VARIANTS = 512
MAX_MATRIX_BUILDS = 256
MAX_ACTIONS = 100_000


@dataclass(frozen=True)
class SandboxLimits:
    seconds: float = 4 * 3600
    memory_bytes: int = 16 * GIB
    processes: int = 1024
    output_bytes: int = 16 * GIB
    """How much the writable folders may grow."""
    log_bytes: int = 64 * MIB
    """A longer log is cut, visibly; the command goes on."""
