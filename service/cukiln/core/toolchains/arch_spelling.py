"""Writes a list of archs as a project's own build spells it."""

import re
from collections.abc import Sequence

from cukiln.core.toolchains.arch import Arch

_PATTERNS = {"number": "{arch}", "dotted": "{major}.{minor}"}
_NAMED = (*_PATTERNS, "sm", "gencode", "cmake", "torch")
_FIELD = re.compile(r"\{(arch|major|minor)\}")


def check_spelling(spelling: str) -> str:
    if spelling not in _NAMED and not _FIELD.search(spelling):
        raise ValueError(
            f"it must be {', '.join(_NAMED)}, or contain {{arch}}, {{major}} or {{minor}}"
        )
    return spelling


def spell(archs: Sequence[Arch], spelling: str, separator: str | None = None) -> str:
    if separator is None:
        separator = ";" if spelling in ("cmake", "torch") else " "
    return separator.join(dict.fromkeys(_word(arch, archs, spelling) for arch in archs))


def _word(arch: Arch, archs: Sequence[Arch], spelling: str) -> str:
    match spelling:
        case "sm":
            return str(arch)
        case "gencode":
            return arch.gencode
        case "cmake":
            # CMake's bare 80 means machine code and PTX.
            if arch.real in archs and arch.ptx in archs:
                return arch.target
            return arch.target + ("-virtual" if arch.virtual else "-real")
        case "torch":
            return _word(arch, archs, "dotted") + ("+PTX" if arch.ptx in archs else "")
    major, minor = divmod(arch.number, 10)
    fields = {"arch": arch.target, "major": str(major), "minor": f"{minor}{arch.suffix}"}
    return _FIELD.sub(lambda found: fields[found[1]], _PATTERNS.get(spelling, spelling))
