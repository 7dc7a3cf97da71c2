"""Lays out `--help` in sections: the commands by job, and a build's options by purpose."""

from collections.abc import Iterable, Mapping
from typing import Any

_WIDEST_LABEL = 22
"""A longer option gets a line of its own, so that its description is not squeezed."""


def write_sections(formatter: Any, sections: Mapping[str, Iterable[tuple[str, str]]]) -> None:
    """Each row is a label and its description. All sections share one column for descriptions."""
    filled = {title: listed for title, rows in sections.items() if (listed := list(rows))}
    widths = (len(label) for rows in filled.values() for label, _ in rows)
    width = max(each for each in widths if each <= _WIDEST_LABEL)
    for title, rows in filled.items():
        with formatter.section(title):
            formatter.write_dl([(label.ljust(width), text) for label, text in rows], col_max=width)


def examples(*lines: str) -> str:
    """A command's epilog. `\\b` tells Typer not to rewrap the lines."""
    return "\n".join(["\b", "Examples:", *(f"  {line}" for line in lines)])
