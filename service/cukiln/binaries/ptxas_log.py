"""What `ptxas -v` says of each kernel. Spills and performance notes are recorded nowhere else."""

import re
from dataclasses import dataclass, field

_ENTRY = re.compile(r"ptxas info\s*: Compiling entry function '([^']+)' for '(\w+)'")
_FUNCTION = re.compile(r"ptxas info\s*: Function properties for (\S+)")
_SPILLS = re.compile(r"(\d{1,9}) bytes spill stores, (\d{1,9}) bytes spill loads")
_NOTE = re.compile(r"ptxas\b.{0,300}?\b(?:info|warning)\s*: (.*)")
_ROUTINE = re.compile(r"Used \d+ registers|Compile time|\d+ bytes gmem|Overriding")
_NAMED = re.compile(r"'([^'\s]+)'|\b(?:entry|function) ([\w$]+)")
_MOST_NAMES, _MOST_NOTES = 8, 32


@dataclass
class Said:
    spill_stores: int | None = None
    spill_loads: int | None = None
    notes: list[str] = field(default_factory=list)
    others: dict[str, int] = field(default_factory=dict)
    """Bytes of spill stores in each function that was reported after the kernel."""


def read_log(text: str) -> dict[tuple[str, str], Said]:
    """By arch and symbol. A note comes before its kernel's lines, and is matched by name."""
    said: dict[tuple[str, str], Said] = {}
    notes: dict[str, list[str]] = {}
    current, symbol, function = Said(), "", ""
    for line in text.splitlines():
        if entry := _ENTRY.search(line):
            symbol = entry[1]
            current = said[entry[2], symbol] = Said(notes=notes.pop(symbol, []))
        elif properties := _FUNCTION.search(line):
            function = properties[1]
        elif (note := _NOTE.match(line)) and not _ROUTINE.match(note[1]):
            for name in {quoted or bare for quoted, bare in _NAMED.findall(note[1])[:_MOST_NAMES]}:
                words = note[1].replace(f"'{name}'", "…").replace(name, "…").strip()
                # Warnings of spills and of the stack follow the kernel's lines.
                is_late = name == symbol and "Performance" not in words and "(C7" not in words
                known = current.notes if is_late else notes.setdefault(name, [])
                if len(known) < _MOST_NOTES and words not in known:
                    known.append(words)
        elif "bytes gmem" in line:
            current, symbol = Said(), ""
        elif spills := _SPILLS.search(line):
            if function == symbol:
                current.spill_stores, current.spill_loads = int(spills[1]), int(spills[2])
            else:
                current.others[function] = int(spills[1])
    return said
