"""Turns a command of nvcc or gcc into one that clangd takes, with the sandbox's absolute paths.

Only what decides how a source is read is kept. Warning options are dropped, since -Werror would
make errors of warnings that the real compiler does not give.
"""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence

from cukiln.core import sandbox
from cukiln.core.compilers import gcc, nvcc
from cukiln.core.compilers.nvcc_archs import archs_of
from cukiln.core.toolchains.arch import Arch, arch_named
from cukiln.core.toolchains.lock import Lock

FOLDER_OPTIONS = ("-I", "-isystem", "-iquote", "-idirafter")
FILE_OPTIONS = ("-include", "-imacros")
"""The path of each of these is a word of its own."""

_INCLUDE_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
_JOINED = re.compile(r"(-[IDU]|-isystem|-iquote|-idirafter|-imacros|-include(?!-pch))=?(.+)", re.S)
_KEPT = re.compile(
    r"-std=[\w+]+|-ansi|-pthread|-O[0-3s]?|-march=[\w.-]+|"
    r"-m(no-)?(s?sse[\d.]*|avx(2|vnni|512(f|cd|bw|dq|vl|vnni|vbmi2?|bf16))?|fma|f16c|bmi2?|popcnt|"
    r"lzcnt|aes|pclmul|sha|amx-(tile|int8|bf16))|"
    r"-f(no-)?(exceptions|rtti|(un)?signed-char|short-(enums|wchar)|ms-extensions|char8_t|"
    r"fast-math|pic|PIC|openmp|openmp-simd|operator-names|template-depth=\d+|constexpr-depth=\d+)"
)
_LENIENT = (
    "-ferror-limit=0",
    "-Wno-unknown-warning-option",
    # Errors in clang, which gcc and nvcc let pass.
    *("-Wno-narrowing", "-Wno-register", "-Wno-enum-constexpr-conversion"),
    *("-Wno-missing-template-arg-list-after-template-kw", "-Wno-invalid-specialization"),
)
_AS_CUDA = ("--no-cuda-version-check", "-Wno-unknown-cuda-version")
_MACROS_OF = {
    "extended-lambda": "__CUDACC_EXTENDED_LAMBDA__",
    "expt-extended-lambda": "__CUDACC_EXTENDED_LAMBDA__",
    "expt-relaxed-constexpr": "__CUDACC_RELAXED_CONSTEXPR__",
}
_ITEM = re.compile(r'(?:\\.|"(?>(?:[^"\\]|\\.)*)"|[^,])+', re.S)
_ASSEMBLY = (".s", ".S", ".sx", ".ptx")


def include_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """Those that differ from the canonical ones."""
    given = ((name, environment.get(name)) for name in _INCLUDE_VARIABLES)
    return {name: v for name, v in given if v and v != sandbox.ENVIRONMENT.get(name)}


def clang_commands(
    argv: Sequence[str], folder: str, variables: Mapping[str, str], lock: Lock, arch: Arch | None
) -> Iterator[tuple[str, list[str]]]:
    """Each source with its command, which does not name it yet. `argv` has no options files.

    CUDA is read as the host compiler sees it, or with `arch` as that GPU's compile does.
    """
    if argv[0] == "nvcc":
        call = nvcc.parse(argv[1:], folder)
        if not {"E", "M", "MM"}.isdisjoint(call.options):
            return
        words, device = list(_for_the_host(call)), call.device_sources
        sources, language = call.sources, call.last("x")
        as_cuda = list(_cuda_options(call, lock, arch))
        toolkit = [f"{sandbox.CUDA}/include", f"{sandbox.CUDA}/include/cccl"]
    else:
        host = gcc.parse(argv[0], argv[1:], folder, lambda path: None)
        if host.only_preprocesses or host.precompiles:
            return
        words, sources, device, as_cuda, toolkit = host.words, host.sources, [], [], []
        language = "c++" if "++" in posixpath.basename(argv[0]) else None
        if host.is_clang:
            is_cuda = "-xcuda" in words or "cuda" in words
            device = [source for source in sources if is_cuda or source.endswith(".cu")]
            as_cuda = [*_AS_CUDA, *_side(arch)]
    for source in (each for each in sources if not each.endswith(_ASSEMBLY)):
        is_c = source.endswith(".c") and language in (None, "c")
        kind = "cuda" if source in device else "c" if is_c else "c++"
        options = [
            *(["-std=gnu17"] if is_c else ["-std=gnu++17"]),
            *_kept(words, folder, is_c=is_c),
            *(as_cuda if kind == "cuda" else ()),
            *(word for path in toolkit for word in ("-isystem", path)),
            *_from_variables(variables, folder, is_c=is_c),
        ]
        command = ["clang" if is_c else "clang++", f"-x{kind}", *_LENIENT, *options]
        yield _absolute(folder, source), command


def _for_the_host(call: nvcc.NvccCall) -> Iterator[str]:
    """nvcc's options as gcc would be given them."""
    for name, value, words, _ in call.arguments:
        if name in ("I", "isystem", "include", "D", "U"):
            yield from (word for item in _items(value) for word in (f"-{name}", item))
        elif name == "Xcompiler":
            yield from (word.strip('"') for item in _items(value) for word in item.split())
        elif name == "std":
            yield f"-std={value}"
        elif name == "O":
            yield f"-O{value}"
        elif name == "default-stream" and value == "per-thread":
            yield "-DCUDA_API_PER_THREAD_DEFAULT_STREAM=1"
        elif name == nvcc.UNKNOWN:
            yield from words


def _items(listed: str) -> list[str]:
    """nvcc splits a value at each comma that is neither quoted nor escaped."""
    return [re.sub(r'\\([,"\\])', r"\1", item) for item in _ITEM.findall(listed)]


def _cuda_options(call: nvcc.NvccCall, lock: Lock, arch: Arch | None) -> Iterator[str]:
    yield from (*_AS_CUDA, *_side(arch))
    if call.last("rdc") == "true" or "dc" in call.options:
        yield from ("-fgpu-rdc", "-D__CUDACC_RDC__")
    yield from (f"-D{macro}" for option, macro in _MACROS_OF.items() if option in call.options)
    parts = zip(("MAJOR", "MINOR", "BUILD"), lock.nvcc.split("."), strict=False)
    yield from (f"-D__CUDACC_VER_{part}__={number}" for part, number in parts)
    archs = [arch] if arch else map(arch_named, archs_of(call, lock.archs))
    if numbers := sorted({10 * each.number for each in archs}):
        yield f"-D__CUDA_ARCH_LIST__={','.join(map(str, numbers))}"


def _side(arch: Arch | None) -> list[str]:
    if arch is None:
        return ["--cuda-host-only"]
    return ["--cuda-device-only", f"--cuda-gpu-arch={arch.real}"]


def _kept(words: Sequence[str], folder: str, *, is_c: bool) -> Iterator[str]:
    rest = iter(word for word in words if word != "-Xclang")
    for word in rest:
        if gcc.TAKES_A_WORD.fullmatch(word):
            option, value = word, next(rest, "")
        elif joined := _JOINED.fullmatch(word):
            option, value = joined[1], joined[2]
        else:
            is_other_language = word.startswith("-std=") and ("++" in word) == is_c
            yield from [word] if _KEPT.fullmatch(word) and not is_other_language else ()
            continue
        if option in ("-D", "-U"):
            yield option + value
        elif option in FOLDER_OPTIONS:
            yield from (option, _absolute(folder, value.strip('"')))
        elif option in FILE_OPTIONS:
            # It may well be meant to be found on the include path.
            yield from (option, value.strip('"'))


def _from_variables(variables: Mapping[str, str], folder: str, *, is_c: bool) -> Iterator[str]:
    own = "C_INCLUDE_PATH" if is_c else "CPLUS_INCLUDE_PATH"
    for option, name in (("-I", "CPATH"), ("-isystem", own)):
        for path in filter(None, variables.get(name, sandbox.ENVIRONMENT.get(name, "")).split(":")):
            yield from (option, _absolute(folder, path))


def _absolute(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder, path.removeprefix("/proc/self/cwd/")))
