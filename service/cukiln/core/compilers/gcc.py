"""Reads the command line of gcc or clang.

It decides only how a call is run and shown. What a call depends on is known from its trace, so an
option that is missing here does no harm.
"""

import posixpath
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

TAKES_A_WORD = re.compile(
    r"-([oxILlDUABTuzeF]|M[FTQJ]|X[\w-]+|mllvm|target|arch|aux-info|dump(base|dir|base-ext)|"
    r"wrapper|specs|include(-pch)?|i(macros|system|quote|dirafter|prefix|sysroot|multilib)|"
    r"iwithprefix(before)?|-(param|sysroot|output|language|include))"
)
_SOURCE = re.compile(r"\.(c|cc|cp|cpp|cxx|c\+\+|C|CPP|cppm|cu|i|ii|m|mm|s|S|sx)$")
_HEADER = re.compile(r"\.(h|hh|hp|hpp|hxx|h\+\+|H|HPP|tcc)$")
_QUESTION = re.compile(r"-###|--(target-)?help.*|--version|--?print-.+|-dump(full)?version|-cc1.*")
_STREAM = re.compile(r"^-$|(^|[=,@])/(dev/|proc/(?!self/cwd))")
_PROBE = re.compile(
    r"/CMakeFiles/(CMakeScratch|CMakeTmp|[\d.]+/CompilerId)|/meson-private\b|(^|/)conftest\."
)
NATIVE_CPU = re.compile(r"-m(?:arch|tune|cpu)=native")
_UNTRACEABLE = {
    re.compile(r"(^|,)--?(f(pass-)?plugin|plugin|load)([=,]|$)"): "loads a plugin",
    re.compile(r"^-f(time|mem)-(report|trace)|^-time"): "records what the compile took",
    re.compile(r"^--(offload|cuda-gpu)-arch=native"): "depends on the worker's GPU",
}
_DEEPEST_RESPONSE_FILE = 8


@dataclass
class HostCall:
    program: str
    folder: str
    words: list[str] = field(default_factory=list)
    """With response files spelled out."""
    inputs: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    """Those of the inputs that are compiled."""
    output: str | None = None
    precompiles: bool = False
    is_understood: bool = True

    @property
    def only_preprocesses(self) -> bool:
        return not {"-E", "-M", "-MM"}.isdisjoint(self.words)

    @property
    def links(self) -> bool:
        stops = not {"-c", "-S", "-fsyntax-only", "--precompile"}.isdisjoint(self.words)
        return not (stops or self.only_preprocesses or self.precompiles)

    @property
    def is_clang(self) -> bool:
        return "clang" in posixpath.basename(self.program)

    @property
    def is_native(self) -> bool:
        """Its result depends on the processor."""
        return any(map(NATIVE_CPU.fullmatch, self.words))

    @property
    def is_work(self) -> bool:
        """False for a query such as --version, a build system's probe, and a call that uses pipes.

        Such a call must not wait for a slot: the process at the other end of the pipe may hold it.
        """
        return (
            self.is_understood
            and bool(self.inputs)
            and not any(_QUESTION.fullmatch(word) or _STREAM.search(word) for word in self.words)
            and not any(map(_PROBE.search, (self.folder, *self.inputs)))
        )

    def why_plain(self) -> str | None:
        """Why the paths that it looks at would not decide its result; None if they would."""
        is_precompiled = self.precompiles or not {"-emit-pch", "--precompile"}.isdisjoint(
            self.words
        )
        if self.is_clang and is_precompiled and "-fno-pch-timestamp" not in self.words:
            return "clang writes the dates of the headers into what it precompiles"
        faults = _UNTRACEABLE.items()
        found = (
            f"{word} {why}" for word in self.words for form, why in faults if form.search(word)
        )
        return next(found, None)

    def absolute(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.folder, path))


def parse(
    program: str, words: Sequence[str], folder: str, read_file: Callable[[str], str | None]
) -> HostCall:
    """`words` follow the program's name. `read_file` takes an absolute path."""
    call = HostCall(program, folder)

    def spelled_out(words: Sequence[str], depth: int) -> Iterator[str]:
        for word in words:
            if not word.startswith("@"):
                yield word
            elif depth and (text := read_file(call.absolute(word[1:]))) is not None:
                yield from spelled_out(shlex.split(text), depth - 1)
            else:
                raise ValueError(f"{word} cannot be read")

    try:
        call.words = list(spelled_out(words, _DEEPEST_RESPONSE_FILE))
    except ValueError:
        call.is_understood = False
    language, rest = "none", iter(call.words)
    for word in rest:
        option, value = (word, next(rest, "")) if TAKES_A_WORD.fullmatch(word) else _joined(word)
        if option in ("-o", "--output"):
            call.output = value
        elif option in ("-x", "--language"):
            language = value
        elif not word.startswith("-"):
            call.inputs.append(word)
            is_header = "header" in language or (language == "none" and _HEADER.search(word))
            call.precompiles |= bool(is_header)
            if language != "none" or _SOURCE.search(word):
                call.sources.append(word)
    # A Makefile may list headers among what it links.
    call.precompiles &= len(call.inputs) == 1
    if call.precompiles:
        call.sources = call.inputs
    return call


def _joined(word: str) -> tuple[str, str]:
    option, _, value = word.partition("=")
    return (option, value) if word.startswith("--") else (word[:2], word[2:])
