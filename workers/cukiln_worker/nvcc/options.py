"""Decides whether an nvcc command is fully understood. Whatever is not listed here is not."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice


class NotUnderstoodError(Exception):
    """The command has to run as plain nvcc. The message says why."""


def _spellings(table: str) -> dict[str, str]:
    """Each word is `short/long`; nvcc also takes a long name with one dash."""
    pairs = [word.split("/") for word in table.split()]
    return {name: names[0] for names in pairs for name in names}


_MODES = ("c", "dc", "dw", "cubin", "ptx", "fatbin")
_SWITCHES = _spellings("""
    c/compile dc/device-c dw/device-w cubin ptx fatbin g/debug G/device-debug
    lineinfo/generate-line-info use_fast_math/use-fast-math expt-relaxed-constexpr
    extended-lambda/expt-extended-lambda keep/save-temps w/disable-warnings m64 restrict
    MD/generate-dependencies-with-compile MMD/generate-nonsystem-dependencies-with-compile
    forward-unknown-to-host-compiler forward-unknown-to-host-linker forward-unknown-opts
    res-usage/resource-usage extra-device-vectorization allow-unsupported-compiler
    Wno-deprecated-gpu-targets Wno-deprecated-declarations Wreorder Wdefault-stream-launch
    Wext-lambda-captures-this Wmissing-launch-bounds noeh/no-exceptions no-compress
    err-no/display-error-number no-err-no/no-display-error-number
""")
_VALUED = _spellings("""
    o/output-file I/include-path D/define-macro U/undefine-macro O/optimize l/library
    L/library-path isystem/system-include include/pre-include std x t/threads m/machine
    arch/gpu-architecture code/gpu-code gencode/generate-code rdc/relocatable-device-code
    ccbin/compiler-bindir keep-dir MF/dependency-output MT/dependency-target-name
    Xcompiler/compiler-options Xptxas/ptxas-options Xcudafe/cudafe-options Xlinker/linker-options
    Xfatbin/fatbin-options optf/options-file maxrregcount ftz prec-div prec-sqrt fmad dopt
    default-stream Werror cudart diag-suppress diag-warn diag-error ftemplate-depth
    ftemplate-backtrace-limit compress-mode static-global-template-stub
    device-entity-has-hidden-visibility
""")
_WORD = r"[\w=.+/:-]*"
# What may be handed on to each inner tool: nothing that names a file or a program.
_HANDED_ON = {
    "Xcompiler": re.compile(
        r"-(?!f(plugin|profile|auto-profile|branch-prob|dump|lto|opt-info|save|stack-usage|time|"
        r"test-coverage|callgraph|compare|module|pch|deps|diagnostics-(format|add|set))|"
        rf"gsplit|march=native|mtune=native|mcpu=native|wrapper)([fWOgmDU]|std=|ped|pthread|w$){_WORD}"
    ),
    "Xptxas": re.compile(
        r"\d+|true|false|c[agsv]|-O\d|--?(v|verbose|w|Werror|warning-as-error|disable-warnings|"
        r"warn-[a-z-]+|opt-level|dlcm|dscm|def-load-cache|def-store-cache|maxrregcount|fmad|"
        r"register-usage-level|regUsageLevel|allow-expensive-optimizations|"
        r"suppress-stack-size-warning)(=\w+)?"
    ),
    "Xcudafe": re.compile(r"--(diag_(suppress|warning|error|remark)=\w+|display_error_number)|\w+"),
    "Xfatbin": re.compile(r"--?compress(-all|=\w+|-mode=\w+)"),
}
_STEERING_VARIABLE = re.compile(
    r"(LD|NVCC|NVVM|NVVMIR|LIBNVVM|CICC|PTXAS|CUDAFE|GCC|COMPILER|BASH)_.*|"
    r"ENV|DEPENDENCIES_OUTPUT|SUNPRO_DEPENDENCIES|TMPDIR|(SYSTEM_)?INCLUDES"
)
_MOST_OPTIONS_FILES = 16


def understand(
    argv: Sequence[str], environment: Mapping[str, str], read_file: Callable[[str], str]
) -> dict[str, list[str]]:
    """Each option's values by its short name, and the one source under ""."""
    _check_environment(environment)
    if argv[0] != "nvcc":
        raise NotUnderstoodError(f"the program is {argv[0]}")
    options: dict[str, list[str]] = {}
    pending = [list(argv[1:])]
    while pending:
        for name, value in _options(pending.pop()):
            options.setdefault(name, []).append(value)
            if name == "optf":
                pending += [_split(read_file(path)) for path in value.split(",")]
                if len(options[name]) > _MOST_OPTIONS_FILES:
                    raise NotUnderstoodError("there are too many options files")
    for name, allowed in _HANDED_ON.items():
        for word in re.findall(r"""[^\s,"']+""", " ".join(options.get(name, []))):
            if not allowed.fullmatch(word):
                raise NotUnderstoodError(f"the option {word} of -{name} is unknown")
    if not all(count.isdecimal() for count in options.get("t", [])):
        raise NotUnderstoodError("the count of --threads is no number")
    for compiler in options.get("ccbin", []):
        if "/" in compiler and not is_in_toolchain(compiler):
            raise NotUnderstoodError(f"the host compiler {compiler} is not the toolchain's")
    if len(options.get("", [])) != 1 or not any(mode in options for mode in _MODES):
        raise NotUnderstoodError("it does not compile exactly one source")
    if "native" in options.get("arch", []):
        raise NotUnderstoodError("-arch=native depends on the machine")
    return options


def without_threads(words: Sequence[str]) -> list[str]:
    """With --threads and several archs, --dryrun dies looking for what its steps have printed."""
    kept: list[str] = []
    remaining = iter(words)
    for word in remaining:
        takes_next = word.startswith("-") and word.lstrip("-") in _VALUED
        option = [word, *islice(remaining, int(takes_next))]
        if next(_options(option))[0] != "t":
            kept += option
    return kept


def is_in_toolchain(path: str) -> bool:
    return ".." not in path and f"{path}/".startswith(("/usr/", "/bin/", "/opt/toolchain/"))


def _check_environment(environment: Mapping[str, str]) -> None:
    for name, value in environment.items():
        is_path = name in ("PATH", "LD_LIBRARY_PATH")
        if is_path and all(map(is_in_toolchain, value.split(":"))):
            continue
        if is_path or _STEERING_VARIABLE.fullmatch(name):
            raise NotUnderstoodError(f"the variable {name} steers the compiler")


def _split(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise NotUnderstoodError("an options file cannot be read") from error


def _options(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    if any(re.search(r"[`$\n]", word) for word in words):
        raise NotUnderstoodError("a shell would act on one of its words")
    remaining = iter(words)
    for word in remaining:
        name, equals, value = word.lstrip("-").partition("=")
        if not word.startswith(("-", "@")):
            yield "", word
        elif name in _SWITCHES and not equals:
            yield _SWITCHES[name], ""
        elif name in _VALUED:
            yield _VALUED[name], value if equals else next(remaining, "")
        elif re.fullmatch(r"-([IDUL].+|[Ot]\d+|l(?!ib$|ink$|to)\w+)", word):
            yield word[1], word[2:]
        elif re.fullmatch(r"-(fPI[CE]|fpi[ce]|fvisibility\S*|Wall|Wextra|pthread)", word):
            yield "Xcompiler", word
        else:
            raise NotUnderstoodError(f"the option {word} is unknown")
