"""The preprocessor's state at the seam, from the definitions that `gcc -E -dD` lists."""

import re
from collections import defaultdict
from dataclasses import dataclass

from cukiln_worker.compile.nvcc.prefix.seam import ends_in_system_header

_DIRECTIVE = re.compile(
    rb'\n#(?: \d+ "(.)[^\n]*"(?: [12])?([ 34]*)(?=\n)|(define|undef) ([^\s(]+)([^\n]*)'
    rb"|(pragma GCC diagnostic [^\n]*))"
)
_OWN_TO_A_SOURCE = (b"__COUNTER__", b"__BASE_FILE__", b"__TIMESTAMP__")
_POP = b"pop_macro"
UNLISTED_STATE = r'GCC\s+poison|^\s*#\s*assert\s|__has_include.*\.c(u|c|pp|xx)?[">]'
"""For grep: state that `-dD` does not list, and a `__has_include` of a source file."""
_DEFINED = re.compile(rb"define\s+(\w+)")
_OPTIONS = re.compile(rb"\n#pragma GCC (push_options|pop_options|target|optimize)")
_POISON = re.compile(rb"\s*#\s*pragma\s+GCC\s+poison([\s\w]+)")
UNUSED_WARNINGS = ("-Wunused-macros", "-Wno-error=unused-macros", "-fno-diagnostics-show-caret")
_UNUSED = re.compile(
    rb"([^\n:]*):[^\n]*: warning: macro [\"'](\S+)[\"'] is not used \[-Wunused-macros\]\n"
)


@dataclass(frozen=True)
class Macros:
    header: bytes
    """Defines them, each in a system header if it was so, which decides gcc's markers."""
    unknown: frozenset[bytes]
    """Names whose meaning the list does not tell. It shows `#pragma pop_macro` as an `#undef`."""
    forbidden: frozenset[bytes]
    """Words that act on such state, or are an error by it, wherever they stand."""
    respelt: frozenset[bytes]
    """gcc lists `#` and `##` with its own spacing, by which it would miss a redefinition."""

    @property
    def tripwires(self) -> bytes:
        """For the top of the main file, where gcc can warn of each macro that nothing used."""
        return b"".join(b"#define %s cukiln_tripwire\n" % name for name in sorted(self.unknown))

    def went_unused(self, warnings: bytes, main_file: bytes) -> bool:
        """Whether gcc warned of every tripwire, and of nothing but unused macros.

        The source's own lines go by another file's name, and may define the same macros again.
        """
        unused = {name for file, name in _UNUSED.findall(warnings) if file == main_file}
        return self.unknown <= unused and not _UNUSED.sub(b"", warnings)

    def can_precede(self, lines: bytes) -> bool:
        redefines = not self.respelt.isdisjoint(_DEFINED.findall(lines))
        return not redefines and not any(word in lines for word in self.forbidden)


def macros_after(listing: bytes, unlisted: bytes) -> Macros | None:
    """`unlisted` has the headers' lines that match UNLISTED_STATE. Only plain poison will do."""
    poisons = [_POISON.fullmatch(line) for line in unlisted.splitlines()]
    if not all(poisons):
        return None
    poisoned = {name for found in poisons if found for name in found[1].split()}
    # From gcc 14 on these change macros too, and `pop_options` undoes that.
    if _has_open_options(listing):
        return None
    last: dict[bytes, tuple[bytes, bytes] | None] = {}
    ever_defined, pragmas, flags, is_a_file = set(), [], b"", False
    for path, system, action, name, body, pragma in _DIRECTIVE.findall(listing):
        if path:
            # The same command defines those of <built-in> and <command-line> again.
            flags, is_a_file = system, path != b"<"
        elif pragma:
            pragmas.append(b"#%s\n" % pragma)
        elif action == b"define":
            ever_defined.add(name)
            if is_a_file or _POP in body:
                last[name] = (flags, body)
        elif is_a_file and name in ever_defined:
            last[name] = None
    unknown = {name for name, found in last.items() if found is None or _POP in found[1]}
    unknown.update(_OWN_TO_A_SOURCE, poisoned)
    by_flags = defaultdict[bytes, list[bytes]](list)
    for name, found in last.items():
        if found and name not in unknown:
            by_flags[found[0]].append(b"#define %s%s\n" % (name, found[1]))
    lines = [b"#pragma GCC system_header\n", *(b"#undef %s\n" % name for name in {*last, *unknown})]
    # Only a system header may hold markers without a pedantic warning, so each starts from one.
    for flags, definitions in by_flags.items():
        lines += [b'# 1 "macros"%s\n' % flags, *definitions, b"#pragma GCC system_header\n"]
    last_flags = b" 3" if ends_in_system_header(listing) else b""
    lines += [*pragmas, b'# 1 "macros"%s\n;\n' % last_flags]
    respelt = frozenset(name for name, found in last.items() if found and b"#" in found[1])
    return Macros(b"".join(lines), frozenset(unknown), frozenset((_POP, *poisoned)), respelt)


def _has_open_options(listing: bytes) -> bool:
    depth = 0
    for word in _OPTIONS.findall(listing):
        if not depth and word != b"push_options":
            return True
        depth += (word == b"push_options") - (word == b"pop_options")
    return depth > 0
