"""Judges, before it runs, how far an nvcc command can be cached.

There are three ways to run one. A replay runs nvcc's phases one by one, and needs every option to
be known. A traced run is nvcc itself, watched for the paths that it looks at, so it needs only
that nothing else decides the result. What is left runs as plain nvcc.
"""

import re
from collections.abc import Iterator, Mapping

from cukiln.core.compilers.gcc import NATIVE_CPU
from cukiln.core.compilers.nvcc import ADDED_FLAGS, INPUT, UNKNOWN, NvccCall
from cukiln.core.compilers.nvcc_options import OPTIONS, Handling
from cukiln.core.compilers.tracing import is_fixed

_REPLAYED_MODES = frozenset(("c", "dc", "dw", "cubin", "ptx", "fatbin"))
_HOST_OPTION = re.compile(
    r"-(?!f(plugin|profile|auto-profile|branch-prob|dump|lto|opt-info|save|stack-usage|time|"
    r"\w+-coverage|callgraph|compare|module|pch|deps|diagnostics-(format|add|set))|gsplit|wrapper)"
    r"([fWOgmDU]|std=|ped|pthread|pipe$|w$)[\w=.+/:-]*"
)
# What a replay may forward to each inner tool: nothing that names a file or a program.
_FORWARDED = {
    "Xcompiler": _HOST_OPTION,
    UNKNOWN: _HOST_OPTION,
    "Xptxas": re.compile(
        r"\d+|true|false|c[agsv]|-O\d|--?(v|verbose|w|Werror|warning-as-error|disable-warnings|"
        r"warn-[a-z-]+|opt-level|dlcm|dscm|def-load-cache|def-store-cache|maxrregcount|fmad|"
        r"register-usage-level|regUsageLevel|allow-expensive-optimizations|"
        r"suppress-stack-size-warning)(=\w+)?"
    ),
    "Xcudafe": re.compile(r"--(diag_(suppress|warning|error|remark)=\w+|display_error_number)|\w+"),
    "Xfatbin": re.compile(r"--?compress(-all|(-mode|-level)?=\w+)"),
}
# What a trace cannot see, among the options of the host compiler and the linker.
_UNTRACEABLE = {
    NATIVE_CPU: "depends on the worker's processor",
    re.compile(r"--?(f(pass-)?plugin|plugin|load)(=.*)?"): "loads a plugin",
    re.compile(r"@.+|--?specs(=.*)?"): "takes more options from a file",
    re.compile(r"-ftime-(report|trace).*|-time"): "records how long the compile took",
}
_AFFECTS_PHASES = re.compile(
    rf"{'|'.join(ADDED_FLAGS)}|NVCC_CCBIN|(NVVM|NVVMIR|LIBNVVM|CICC|PTXAS|CUDAFE|GCC|COMPILER)_.*|"
    r"DEPENDENCIES_OUTPUT|SUNPRO_DEPENDENCIES|TMPDIR|(SYSTEM_)?INCLUDES"
)


def why_plain(call: NvccCall) -> str | None:
    """Why the paths that the command looks at would not decide its result; None if they would."""
    return next(_obstacles(call), None)


def can_replay(call: NvccCall, environment: Mapping[str, str]) -> bool:
    """Call it only if `why_plain` returned None."""
    named = (OPTIONS[name] for name in call.options if name not in (INPUT, UNKNOWN))
    return (
        len(call.inputs) == 1
        and not _REPLAYED_MODES.isdisjoint(call.options)
        and all(option.handling is Handling.REPLAY for option in named)
        and all(
            allowed.fullmatch(word)
            for name, allowed in _FORWARDED.items()
            for word in _forwarded(call, name)
        )
        # The phases are listed without --threads, which cannot be taken out of an options file.
        and not any(each.name == "t" and each.is_from_file for each in call.arguments)
        and all(count.isdecimal() for count in call.options.get("t", ()))
        and all("/" not in path or is_fixed(path) for path in call.options.get("ccbin", ()))
        and not any(re.search(r"[$\n]", word) for word in call.words)
        and all(map(is_fixed, environment.get("PATH", "/").split(":")))
        and not any(map(_AFFECTS_PHASES.fullmatch, environment))
    )


def _obstacles(call: NvccCall) -> Iterator[str]:
    for path in call.unread_files:
        yield f"the options file {path} is not among the sources, or cannot be read"
    for name in call.options.keys() - {INPUT, UNKNOWN}:
        if OPTIONS[name].handling is Handling.TIMED:
            yield f"--{OPTIONS[name].long} records how long the compile took"
        elif name in ("run", "clean"):
            yield f"--{OPTIONS[name].long} does more than compile"
    for word in _forwarded(call, "Xcompiler", "Xlinker", UNKNOWN):
        yield from (
            f"{word} {fault}" for form, fault in _UNTRACEABLE.items() if form.fullmatch(word)
        )
    for word in call.words:
        if "`" in word or "$(" in word:
            yield f"nvcc's shell runs the command in {word}"


def _forwarded(call: NvccCall, *names: str) -> list[str]:
    values = (value for name in names for value in call.options.get(name, ()))
    return re.findall(r"""[^\s,"']+""", " ".join(values))
