"""Splits a call of gcc that compiles and links into a compile for each source, and the link.

gcc does the same itself, through objects with random names in /tmp. So the bytes are the same while
no option derives anything from the name of an object, as depfiles, coverage and LTO do. Hence a
call is split only if each of its options is listed here.
"""

import posixpath
import re

from cukiln.core.compilers.gcc import TAKES_A_WORD, HostCall
from cukiln.core.digest import key_of

_ONLY_LINKS = re.compile(r"-([oLl]|Wl,).*")
_SAFE = re.compile(
    r"-([oILlDUOm].*|i(nclude|system|quote|dirafter).*|W(?![apl],).*|w|std=.+|ansi|pedantic.*|pipe|"
    r"g(gdb|dwarf-)?\d?|pthread|shared|static.*|rdynamic|s|(no-)?pie|f(no-[\w-]+|PIC|pic|PIE|pie|"
    r"openmp(-simd)?|fast-math|unroll-loops|tree-vectorize|permissive|strict-aliasing|wrapv|rtti|"
    r"exceptions|omit-frame-pointer|(function|data)-sections|(un)?signed-char|stack-protector.*|"
    r"visibility.+|sanitize=.+|(file|debug|macro)-prefix-map=.+|diagnostics-color.*))"
)
_SAFE_FOR_THE_LINKER = re.compile(
    r"-Wl(,--?((no-)?(as-needed|whole-archive|undefined|allow-shlib-undefined|relax)|"
    r"(start|end)-group|gc-sections|export-dynamic|(en|dis)able-new-dtags|build-id(=\w+)?|"
    r"B(static|dynamic|symbolic(-functions)?)|O\d|s|E|"
    r"(rpath(-link)?|soname|z|version-script|exclude-libs|hash-style)[=,][^,]+))+"
)
"""Not a linker script, which can choose among objects by their names."""
_SOURCE = re.compile(r"\.(c|cc|cpp|cxx|C)$")
"""Not assembly: its object may name no source, and then the linker records the object's name."""
_LINKED = re.compile(r"\.(o|a|so(\.\d+)*|h|hh|hpp)$")
_LONGEST_NAME = 48


def parts_of(call: HostCall) -> list[list[str]]:
    """The arguments of each compile, which end with its object, and then those of the link.

    Empty if the call is to stay whole.
    """
    output = call.output or ""
    # gcc refuses to write over a source, but only over one that it was given.
    has_usual_output = output and not output.startswith("-") and not _SOURCE.search(output)
    if call.is_clang or not (call.links and call.sources and has_usual_output):
        return []
    options, link, objects = list[str](), list[str](), list[tuple[str, str]]()
    words = iter(call.words)
    for word in words:
        if not word.startswith("-") and _SOURCE.search(word):
            objects.append((word, _object_of(word, call.folder, output)))
            link.append(objects[-1][1])
        elif not word.startswith("-") and _LINKED.search(word):
            link.append(word)
        elif _SAFE.fullmatch(word) or _SAFE_FOR_THE_LINKER.fullmatch(word):
            option = [word, next(words, "")] if TAKES_A_WORD.fullmatch(word) else [word]
            if not all(option):
                return []
            link += option
            options += [] if _ONLY_LINKS.fullmatch(word) else option
        else:
            return []
    return [*([*options, "-c", source, "-o", made] for source, made in objects), link]


def _object_of(source: str, folder: str, output: str) -> str:
    """Beside the output, and named so that neither `*` nor a search for `*.o` finds it."""
    mark = key_of(folder, output, source)[-8:]
    name = f".{posixpath.basename(source)[-_LONGEST_NAME:]}.{mark}.part"
    return posixpath.join(posixpath.dirname(output), name)
