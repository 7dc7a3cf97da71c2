"""Finds the lines of a log that tell the cause."""

import re
from collections.abc import Sequence

from cukiln.core.text import without_colour

MAX_LINES = 40
MAX_LINE_LENGTH = 1000
_NOISE = re.compile(r"ptxas info|\s+\d+ bytes stack frame|\d+ errors? detected in the compilation")
# FindCUDA runs each compile through a script, whose CMake Error only repeats that nvcc failed.
CONFIGURE_ERROR = re.compile(r"CMake Error(?! at \S*_generated_)|meson\.build:\d+:\d+: ERROR")
COMPILER_ERROR = re.compile(
    r"[:);] (fatal |catastrophic )?error( #[\d-]+D?)? *:"
    r"|^(nvcc|ptxas|nvlink|fatbinary) (fatal|error)"
    r"|\bld(\.\w+)?: (?!warning)|: in function `|undefined reference|relocation truncated"
)
_ANY_ERROR = re.compile(
    r"(?<![\w./-])(error|fatal)(?![\w./-])|\*\*\* |: No such file|: command not found",
    re.IGNORECASE,
)
_TRACEBACK = "Traceback (most recent call last)"
_END_OF_PIPS_QUOTE = "[end of output]"


def lines_of(log: bytes) -> list[str]:
    """Cuts long lines and drops blank ones, so that the rules' patterns run in linear time."""
    lines = without_colour(log.decode(errors="replace")).splitlines()
    return [line[:MAX_LINE_LENGTH] for line in lines if line.strip() and not _NOISE.match(line)]


def excerpt(lines: Sequence[str]) -> str:
    """The log from its first error on, or else its end, with paths relative to the sources."""
    start = _first(CONFIGURE_ERROR, lines)
    if start is None:
        start = _first(COMPILER_ERROR, lines)
    if start is None:
        start = _last_exception(lines)
    if start is None:
        start = _first(_ANY_ERROR, lines)
    rest = lines[-MAX_LINES:] if start is None else _until_traceback(lines[start:])
    shown, hidden = rest[:MAX_LINES], len(rest) - MAX_LINES
    text = "\n".join([*shown, f"… and {hidden:,} more lines in the log"] if hidden > 0 else shown)
    return re.sub(r"(?<![\w./-])/src/(\./)?", "", text)


def _first(pattern: re.Pattern[str], lines: Sequence[str]) -> int | None:
    return next((n for n, line in enumerate(lines) if pattern.search(line)), None)


def _last_exception(lines: Sequence[str]) -> int | None:
    """Python prints the cause after the frames, at the indent of the line that opens them."""
    starts = [n for n, line in enumerate(lines) if line.lstrip().startswith(_TRACEBACK)]
    if not starts:
        return None
    frames = " " * (lines[starts[-1]].index(_TRACEBACK) + 1)
    after = (n for n in range(starts[-1] + 1, len(lines)) if not lines[n].startswith(frames))
    return next(after, None)


def _until_traceback(lines: Sequence[str]) -> Sequence[str]:
    """pip follows a compiler's error with tracebacks and advice that add nothing."""
    ends = (n for n, line in enumerate(lines) if _TRACEBACK in line or _END_OF_PIPS_QUOTE in line)
    return lines[: next(ends, 0) or len(lines)]
