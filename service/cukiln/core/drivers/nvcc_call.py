"""Reads one nvcc call of an existing build: whether it compiles, what, and for which archs."""

import posixpath
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from cukiln.core import sandbox
from cukiln.core.arch import Arch, arch_named, parse_archs
from cukiln.core.problems import RefusedError

_ALIASES = {
    "output-file": "o",
    "gpu-architecture": "arch",
    "gpu-code": "code",
    "generate-code": "gencode",
    "options-file": "optf",
    "define-macro": "D",
}
_WITH_VALUE = frozenset(
    """o arch code gencode optf D U I L l x MF MT ccbin odir include isystem std t rdc keep-dir
    Xcompiler Xlinker Xptxas Xnvlink Xcudafe Xfatbin Xarchive Werror maxrregcount cudart iquote
    compiler-bindir compiler-options linker-options ptxas-options pre-include include-path threads
    system-include library library-path output-directory dependency-output dependency-target-name
    default-stream""".split()  # noqa: SIM905
)
_TALKS = frozenset(
    """V version h help dryrun run arch-ls list-gpu-arch code-ls list-gpu-code clean
    clean-targets E preprocess M generate-dependencies MM
    generate-nonsystem-dependencies""".split()  # noqa: SIM905
)
"""Their answer is what they print, or they act on the place where they run."""
_STOPS_BEFORE_LINK = frozenset(
    "c compile dc device-c dw device-w cubin ptx fatbin cuda optix-ir ltoir".split()  # noqa: SIM905
)
_DEVICE_SOURCES = (".cu", ".ptx")
_HOST_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".C")
_CMAKE_PROBE = re.compile(r"CMakeCUDACompilerId|/CMakeFiles/(CMakeScratch|CMakeTmp)\b")
_SCRATCH = re.compile(r"(^|[=,]|^-[A-Za-z])/(tmp|out|dev|proc)(/|$)")
_READ_BY_COMPILERS = re.compile(
    r"NVCC_\w+|(CUDAFE|PTXAS|NVVM|OPENCC)_FLAGS|(SYSTEM_)?INCLUDES|LIBRARIES|"
    r"(C|C_INCLUDE_|CPLUS_INCLUDE_|LIBRARY_|LD_LIBRARY_|LD_RUN_|COMPILER_|)PATH|GCC_EXEC_PREFIX|"
    r"SOURCE_DATE_EPOCH"
)
_OF_THE_MOMENT = re.compile(r"MAKE\w+|MFLAGS|MAX_JOBS|CMAKE_BUILD_PARALLEL_LEVEL|SHLVL|_|OLDPWD")
_ADDED_FLAGS = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
_DEEPEST_OPTIONS_FILE = 8


@dataclass
class NvccCall:
    folder: str
    words: list[str] = field(default_factory=list)
    """The arguments, with options files spliced in."""
    options: dict[str, list[str]] = field(default_factory=dict)
    inputs: list[str] = field(default_factory=list)

    @property
    def device_sources(self) -> list[str]:
        all_are = self.last("x") == "cu"
        return [path for path in self.inputs if all_are or path.endswith(_DEVICE_SOURCES)]

    @property
    def links(self) -> bool:
        return _STOPS_BEFORE_LINK.isdisjoint(self.options)

    @property
    def can_travel(self) -> bool:
        """It compiles, and needs nothing of the driver's sandbox but /src."""
        compiles = self.device_sources or any(p.endswith(_HOST_SOURCES) for p in self.inputs)
        return (
            bool(compiles)
            and _TALKS.isdisjoint(self.options)
            and f"{self.folder}/".startswith(f"{sandbox.SOURCES}/")
            and not any(_CMAKE_PROBE.search(word) for word in (self.folder, *self.inputs))
            and not any(word == "-" or _SCRATCH.search(word) for word in self.words)
        )

    @property
    def macros(self) -> set[str]:
        lists = self.options.get("D", [])
        return {item.partition("=")[0] for listed in lists for item in listed.split(",")}

    def last(self, option: str) -> str | None:
        return self.options.get(option, [None])[-1]

    def absolute(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.folder, path))

    def archs(self, supported: Sequence[str]) -> tuple[str, ...]:
        """The PTX that a plain -arch adds to its machine code is not counted."""
        named = [spec.partition("code=")[2] for spec in self.options.get("gencode", [])]
        named += self.options.get("code") or self.options.get("arch", [])[-1:]
        plain = [arch for arch in sorted(map(arch_named, supported)) if not arch.suffix]
        found: set[Arch] = set()
        for word in re.findall(r"[\w-]+", " ".join(named)):
            if word.startswith("all"):
                found |= {arch for arch in plain if word == "all" or arch.number % 10 == 0}
            with suppress(RefusedError):
                found.update(parse_archs([word.replace("lto_", "compute_")]))
        if not found and plain:
            found = {Arch(52) if Arch(52) in plain else plain[0]}
        if "ptx" in self.options:
            found = {arch.ptx for arch in found}
        return tuple(map(str, sorted(found)))


def with_added_flags(arguments: Sequence[str], environment: Mapping[str, str]) -> tuple[str, ...]:
    """The arguments as nvcc reads them. It splits at spaces outside quotes, which it keeps."""
    before, after = (re.findall(r'(?:"[^"]*"|\S)+', environment.get(v, "")) for v in _ADDED_FLAGS)
    return (*before, *arguments, *after)


def read_call(arguments: Sequence[str], folder: str, read_file: Callable[[str], str]) -> NvccCall:
    """`read_file` takes an options file's absolute path."""
    call = NvccCall(folder)

    def take(words: Iterator[str], depth: int) -> None:
        for word in words:
            call.words.append(word)
            if not word.startswith("-"):
                call.inputs.append(word)
                continue
            name, equals, value = word.lstrip("-").partition("=")
            name = _ALIASES.get(name, name)
            if name in _WITH_VALUE and not equals:
                call.words.append(value := next(words, ""))
            elif word.startswith("-D") and name != "D":
                name, value = "D", word[2:]
            call.options.setdefault(name, []).append(value)
            if name == "optf" and depth < _DEEPEST_OPTIONS_FILE:
                for path in value.split(","):
                    take(iter(_split(read_file(call.absolute(path)))), depth + 1)

    take(iter(arguments), 0)
    return call


def environment_that_matters(call: NvccCall, environment: Mapping[str, str]) -> dict[str, str]:
    """All else would only spoil cache keys. A project's own host compiler may read anything."""
    host = call.last("ccbin") or call.last("compiler-bindir") or ""
    is_own = "/" in host and call.absolute(host).startswith(f"{sandbox.SOURCES}/")
    return {
        name: value
        for name, value in sorted(environment.items())
        if value != sandbox.ENVIRONMENT.get(name)
        and name not in _ADDED_FLAGS
        and (_READ_BY_COMPILERS.fullmatch(name) or (is_own and not _OF_THE_MOMENT.fullmatch(name)))
    }


def _split(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return text.split()
