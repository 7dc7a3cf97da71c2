"""Formats untrusted text as code, so that it cannot trigger links, @-mentions or bot commands."""

import re
from collections.abc import Iterable, Sequence

_MOST_INLINE = 200
_MOST_IN_BLOCK = 3000


def code(text: str) -> str:
    """Fit for a table cell. Forges disagree on how `|` is escaped, so a look-alike stands in."""
    text = _printable(_cut(text, _MOST_INLINE)).replace("|", "\N{DIVIDES}")
    fence = _fence(text, 1)
    return f"{fence} {text} {fence}" if text.strip() else "-"


def block(text: str) -> str:
    """Indented, since GitLab may run a line that starts with `/` as a command."""
    lines = _cut(text, _MOST_IN_BLOCK).expandtabs().split("\n")
    fence = _fence("".join(lines), 3)
    return "\n".join((f"{fence}text", *(f" {_printable(line)}" for line in lines), fence))


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are Markdown already."""
    lines = (headings, ("---",) * len(headings), *rows)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
